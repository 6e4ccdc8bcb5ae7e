package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// A Seed is the secret of one browser's sign-in at the provider, which only that browser keeps. The state, the nonce
// and the verifier are all derived from it, so any replica can finish what another began, and none keeps anything for
// a stranger. It starts with its expiry, which therefore cannot be changed.
type Seed string

// SeedLife is how long a browser has to sign in.
const SeedLife = maxWait

// NewSeed returns one that has all its life before it.
func NewSeed() Seed { return Seed(fmt.Sprint(time.Now().Add(SeedLife).Unix(), "-", rand.Text())) }

func (s Seed) expiry() time.Time {
	text, _, _ := strings.Cut(string(s), "-")
	seconds, _ := strconv.ParseInt(text, 10, 64)
	return time.Unix(seconds, 0)
}

// ErrNotThisBrowser is the refusal of an answer that is not for a seed.
const ErrNotThisBrowser = Refusal("this sign-in was not begun in this browser, has been used, or took too long")

// Expects reports whether an answer has the seed's state, and is in time.
func (s Seed) Expects(answer url.Values) bool {
	left := time.Until(s.expiry())
	return left > 0 && left < 2*SeedLife && hmac.Equal([]byte(answer.Get("state")), []byte(derive(string(s), "state")))
}

// Flow returns the seed's flow, whose answer goes to an address.
func (s Seed) Flow(ctx context.Context, settings *policy.SSO, transport http.RoundTripper, uri string) (*Flow, error) {
	flow, err := newFlow(ctx, settings, transport)
	if err != nil {
		return nil, err
	}
	return flow, flow.expectRedirect(uri, string(s))
}

// Finish says who has signed in, and uses the seed up on every replica.
func (s Seed) Finish(ctx context.Context, flow *Flow, answer url.Values, objects store.Store) (policy.SignIn, error) {
	if !s.Expects(answer) || !flow.Redirected(answer) {
		return policy.SignIn{}, ErrNotThisBrowser
	}
	person, err := flow.Wait(ctx)
	if err != nil {
		return policy.SignIn{}, err
	}
	if err = spend(ctx, objects, markOf(s.expiry(), []byte(s))); errors.Is(err, store.ErrChanged) {
		err = ErrNotThisBrowser
	}
	return person, err
}
