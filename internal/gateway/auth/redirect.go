package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A redirect is what one flow expects from the browser. The state ties it to the connection that holds the key, and
// the verifier ties its code to this flow, so no other flow's code can be passed off with that state.
type redirect struct {
	state, nonce, verifier string

	isUsed atomic.Bool
	answer chan url.Values
}

// WhatToRegister says what the provider needs for the redirect.
func (f *Flow) WhatToRegister() string {
	return fmt.Sprintf("its client %s needs the authorization code grant, and the redirect URI %s",
		f.settings.ClientID, f.oauth.RedirectURL)
}

func (f *Flow) errNotRegistered() error {
	refusal := "the provider refuses the sign-in: " + f.WhatToRegister() + ". The gateway's operator can register those"
	if f.oauth.RedirectURL == f.settings.RedirectURI() {
		refusal += ", or set sso.flow: device"
	}
	return Refusal(refusal)
}

// derive returns one of several secrets, none of which gives the seed or another away.
func derive(seed, purpose string) string {
	mac := hmac.New(sha256.New, []byte(seed))
	mac.Write([]byte(purpose))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (f *Flow) expectRedirect(uri, seed string) error {
	address, err := url.Parse(f.oauth.Endpoint.AuthURL)
	if err != nil || !policy.IsSecure(address) ||
		safetext.Printable(f.oauth.Endpoint.AuthURL) != f.oauth.Endpoint.AuthURL {
		return errors.New("the provider names no secure authorization endpoint")
	}
	r := &redirect{state: derive(seed, "state"), nonce: derive(seed, "nonce"), verifier: derive(seed, "verifier")}
	r.answer = make(chan url.Values, 1)
	f.redirect, f.oauth.RedirectURL = r, uri
	f.Address = f.oauth.AuthCodeURL(r.state, oauth2.S256ChallengeOption(r.verifier), oidc.Nonce(r.nonce))
	return nil
}

// CheckClient fails if the provider is known not to take the redirect.
func (f *Flow) CheckClient(ctx context.Context) error {
	if f.isTurnedAway(ctx) {
		return f.errNotRegistered()
	}
	return nil
}

// probeTimeout is short, since the gateway may have no way to a page that only browsers need.
const probeTimeout = 3 * time.Second

// isTurnedAway tries a link like the person's. A provider never redirects to an address that it does not know, so
// nothing else would tell the gateway of that mistake.
func (f *Flow) isTurnedAway(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	link := f.oauth.AuthCodeURL(rand.Text(), oauth2.S256ChallengeOption(oauth2.GenerateVerifier()),
		oidc.Nonce(rand.Text()))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return false
	}
	response, err := f.client.Transport.RoundTrip(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	next, _ := url.Parse(response.Header.Get("Location"))
	return response.StatusCode == http.StatusBadRequest ||
		next != nil && strings.HasPrefix(next.String(), f.oauth.RedirectURL) && isAboutTheClient(next.Query().Get("error"))
}

func isAboutTheClient(code string) bool {
	return code == "unauthorized_client" || code == "unsupported_response_type" || code == "invalid_request"
}

// Redirected takes the query of a redirect. It reports false, and changes nothing, unless that is this flow's first.
func (f *Flow) Redirected(query url.Values) bool {
	r := f.redirect
	if r == nil || subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(r.state)) != 1 || r.isUsed.Swap(true) {
		return false
	}
	r.answer <- query
	return true
}

func (f *Flow) awaitRedirect(ctx context.Context) (*oauth2.Token, error) {
	var answer url.Values
	select {
	case answer = <-f.redirect.answer:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-time.After(maxWait):
		return nil, Refusal("no answer came from the browser in time; ssh needs the -L above, and at the provider, " +
			f.WhatToRegister())
	}
	switch code := answer.Get("error"); {
	case answer.Has("iss") && answer.Get("iss") != f.settings.Issuer:
		return nil, Refusal("the answer is from another provider")
	case code == "access_denied":
		return nil, errDeclined
	case isAboutTheClient(code):
		return nil, f.errNotRegistered()
	case code != "" || answer.Get("code") == "":
		return nil, Refusal(fmt.Sprintf("the provider sent no code, but the error %.40q", code))
	}
	token, err := f.oauth.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(f.redirect.verifier))
	if err != nil {
		_, err = explainTokenError(err)
	}
	return token, err
}

// HasRedirect reports whether Redirected has taken one.
func (f *Flow) HasRedirect() bool { return f.redirect != nil && f.redirect.isUsed.Load() }
