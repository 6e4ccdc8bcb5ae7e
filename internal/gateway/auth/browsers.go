package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// A Ticket is a kind of secret that a browser holds, and is where the store has their records. Those are under
// [Prefix], so whatever voids a person's sign-ins voids them too.
type Ticket string

// The kinds of ticket.
const (
	Link    Ticket = Prefix + "links/"
	Session Ticket = Prefix + "sessions/"
)

const (
	// linkLife is how long a link can be used.
	linkLife = time.Minute
	// keySessionLife bounds a session whose key has no end of its own.
	keySessionLife = 12 * time.Hour
	// maxTickets is how many of a kind one person has. The oldest make room.
	maxTickets = 20
)

// A Holder is who a ticket stands for. It is stored, so its names must not change.
type Holder struct {
	Version int `json:"version"`
	// ID names the session in the audit log, and is no secret.
	ID string `json:"id"`
	// PublicKey is the key or certificate that asked for a link. Without one, a provider vouched for the browser.
	PublicKey []byte `json:"public_key,omitempty"`
	// Of a key, this has only User, Since, which is when the key was proved, and Until.
	policy.SignIn
}

// IssueLink returns a link's token, for someone who has proved a key.
func IssueLink(ctx context.Context, records *signed.Store, id policy.Identity) (token string, _ error) {
	now := time.Now().UTC()
	proof := policy.SignIn{User: id.User, Since: now, Until: now.Add(linkLife)}
	return Link.Issue(ctx, records, Holder{PublicKey: id.Key.Marshal(), SignIn: proof})
}

// A token is a digest of the user's name, which gathers their records in one folder, and the secret.
var validToken = regexp.MustCompile(`^([0-9a-f]{32})[A-Z2-7]{26}$`)

func (t Ticket) objectOf(token string) (object string, ok bool) {
	parts := validToken.FindStringSubmatch(token)
	if parts == nil {
		return "", false
	}
	return string(t) + parts[1] + "/" + fileName([]byte(token)), true
}

// Issue stores a holder, and returns the token. The store has only its digest.
func (t Ticket) Issue(ctx context.Context, records *signed.Store, holder Holder) (token string, _ error) {
	owner := fileName([]byte(holder.User))[:32]
	held, err := records.Shared.List(ctx, string(t)+owner+"/")
	slices.SortFunc(held, func(a, b store.Entry) int { return b.Modified.Compare(a.Modified) })
	for _, old := range held[min(len(held), maxTickets-1):] {
		err = errors.Join(err, records.Shared.Delete(ctx, old.Key))
	}
	if err != nil {
		return "", err
	}
	token, holder.Version = owner+rand.Text(), recordVersion
	object, _ := t.objectOf(token)
	return token, records.Save(ctx, object, holder)
}

// ErrNoTicket reports a token that was never issued, has been used, has expired or has been voided.
var ErrNoTicket = errors.New("the browser is not signed in")

// Find returns a token's holder, whom [Holder.Identify] must still judge.
func (t Ticket) Find(ctx context.Context, records *signed.Store, token string) (Holder, error) {
	object, ok := t.objectOf(token)
	if !ok {
		return Holder{}, ErrNoTicket
	}
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	content, _, err := records.Shared.Get(ctx, object)
	var holder Holder
	if err == nil {
		holder, err = signed.Decode[Holder](records.Keys, object, content, recordVersion)
	}
	if errors.Is(err, fs.ErrNotExist) || signed.IsFault(err) || err == nil && !time.Now().Before(holder.Until) {
		return Holder{}, ErrNoTicket
	}
	return holder, err
}

// Void makes a token useless.
func (t Ticket) Void(ctx context.Context, records *signed.Store, token string) error {
	if object, ok := t.objectOf(token); ok {
		return records.Shared.Delete(ctx, object)
	}
	return nil
}

// TakeLink returns a link's holder, and voids the link. Of several calls at once, on any replicas, one succeeds.
func TakeLink(ctx context.Context, records *signed.Store, token string) (Holder, error) {
	holder, err := Link.Find(ctx, records, token)
	if err == nil {
		// A deletion could not say whether it was the first.
		err = spend(ctx, records.Shared, markOf(holder.Until, []byte(token)))
	}
	if errors.Is(err, store.ErrChanged) {
		err = ErrNoTicket
	}
	if err != nil {
		return Holder{}, err
	}
	return holder, Link.Void(ctx, records, token)
}

// Identify judges the proof behind a ticket as a new connection's would be, and returns when it ends. The error is a
// [Refusal] unless the store has failed.
func (h Holder) Identify(cfg *config.Config, signIns *Finder) (_ policy.Identity, ends time.Time, _ error) {
	now, ends := time.Now(), h.Since.Add(keySessionLife)
	key, _ := ssh.ParsePublicKey(h.PublicKey)
	id, err := cfg.Identify(key, now)
	if errors.Is(err, policy.ErrUnknownKey) && cfg.SSO != nil {
		signIn := h.SignIn
		if key == nil {
			ends, err = h.Until, nil
		} else {
			signIn, err = signIns.Find(key)
		}
		if err == nil {
			id, err = cfg.IdentifySignedIn(key, signIn, now)
			ends = slices.MinFunc([]time.Time{ends, cfg.SignInEnds(signIn)}, time.Time.Compare)
		} else if !errors.Is(err, ErrNotSignedIn) && !errors.Is(err, ErrDamaged) {
			return id, ends, fmt.Errorf("cannot read the key's sign-in: %w", err)
		}
	}
	switch {
	case err != nil:
		return id, ends, Refusal(strings.Replace(err.Error(), "the key's sign-in", "the sign-in", 1))
	case id.User != h.User || cfg.IsWorkload(id.User):
		return id, ends, Refusal("the key is now someone else's")
	}
	if certificate := id.Certificate(); certificate != nil && certificate.ValidBefore < uint64(ends.Unix()) {
		ends = time.Unix(int64(certificate.ValidBefore), 0)
	}
	return id, ends, nil
}
