package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

// SignInRoute is the SSH user name that starts a sign-in, where there is a provider.
const SignInRoute = "signin"

// SSO is the OpenID Connect provider at which people sign their keys in.
type SSO struct {
	// Issuer and ClientID are exactly as the provider writes them. Required.
	Issuer   string `yaml:"issuer"`
	ClientID string `yaml:"client_id"`
	// ClientSecretFile is a file with the secret, if the client has one.
	ClientSecretFile string `yaml:"client_secret_file"`
	// Scopes replaces `openid`, `email`, `profile` and, if the provider lists it, `groups`.
	Scopes []string `yaml:"scopes"`
	// UserClaim is the person's name. `email` needs `email_verified`. Choose no claim that people can edit.
	UserClaim string `yaml:"user_claim"`
	// GroupsClaim is the person's groups.
	GroupsClaim string `yaml:"groups_claim"`
	// ValidFor is how long a sign-in lasts. Lowering it shortens earlier ones too.
	ValidFor value.Duration `yaml:"valid_for"`

	// Flow is `device` for a code in place of the redirect. A code can be phished.
	Flow Flow `yaml:"flow"`
	// RedirectPort is the port in the redirect URI.
	RedirectPort value.Port `yaml:"redirect_port"`

	// MaxPending and MaxPendingPerSource are sign-ins under way on each replica.
	MaxPending          value.Number `yaml:"max_pending"`
	MaxPendingPerSource value.Number `yaml:"max_pending_per_source"`
}

// A Flow is the way in which a provider's answer reaches the gateway.
type Flow string

// The flows.
const (
	// Redirect goes by the user's own loopback and their ssh, so a link that is sent to someone else is of no use.
	Redirect Flow = "redirect"
	Device   Flow = "device"
)

// RedirectTarget is where ssh -L leads the redirect.
const RedirectTarget = SignInRoute + ":80"

// RedirectURI is what the provider must have registered.
func (s *SSO) RedirectURI() string {
	return fmt.Sprintf("http://localhost:%d/callback", s.RedirectPort)
}

// SignsIn reports whether people or jobs can sign keys in.
func (p *Policy) SignsIn() bool { return p.SSO != nil || len(p.Workloads) > 0 }

// IsSecure reports whether a URL uses TLS, or else stays on this machine.
func IsSecure(address *url.URL) bool {
	host := address.Hostname()
	if address.Scheme == "https" {
		return host != ""
	}
	ip, err := netip.ParseAddr(host)
	isLoopback := host == "localhost" || err == nil && ip.IsLoopback()
	return address.Scheme == "http" && isLoopback
}

// A Provider is what gives a signed-in name its meaning. The same name from another provider, or
// from another claim, may be someone else's.
type Provider struct {
	Issuer    string `json:"issuer"`
	ClientID  string `json:"client_id"`
	UserClaim string `json:"user_claim"`
}

// Provider returns the settings that a sign-in depends on.
func (s *SSO) Provider() Provider {
	return Provider{Issuer: s.Issuer, ClientID: s.ClientID, UserClaim: s.UserClaim}
}

// A SignIn is who a provider says that someone is. It is stored, so its names must not change.
type SignIn struct {
	Provider
	Subject string    `json:"subject"` // the provider's own, lasting id for the person
	User    string    `json:"user"`
	Groups  []string  `json:"groups,omitempty"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`

	// Workload is set for a job, whose Claims are those that name it.
	Workload string            `json:"workload,omitempty"`
	Claims   map[string]string `json:"claims,omitempty"`
}

// ErrSignInExpired reports a key that must be signed in again.
var ErrSignInExpired = errors.New("the key's sign-in has expired")

// SignInEnds returns when a sign-in stops counting. A shorter valid_for applies to earlier sign-ins too.
// The time is zero for a sign-in at a provider that is no longer the configured one, and for a job
// that its workload no longer has.
func (p *Policy) SignInEnds(signIn SignIn) time.Time {
	var validFor value.Duration
	switch job := p.workloads[signIn.Workload]; {
	case job != nil && job.Provider() == signIn.Provider && job.Check(signIn.Claims) == nil:
		validFor = job.ValidFor
	case signIn.Workload == "" && p.SSO != nil && p.SSO.Provider() == signIn.Provider:
		validFor = p.SSO.ValidFor
	default:
		return time.Time{}
	}
	limit := signIn.Since.Add(time.Duration(validFor))
	if limit.Before(signIn.Until) {
		return limit
	}
	return signIn.Until
}

// CheckSignInKey says why a key cannot be signed in, if it cannot.
func (p *Policy) CheckSignInKey(key ssh.PublicKey) error {
	_, isCertificate := key.(*ssh.Certificate)
	_, isListed := p.owners[wire(key)]
	switch {
	case isCertificate:
		return errors.New("a certificate cannot be signed in")
	case p.Revokes(key):
		return errRevoked
	case isListed:
		return errors.New("the key is listed in the configuration, and needs no sign-in")
	case IsWeak(key):
		return errors.New("the key is too weak")
	}
	return nil
}

// IdentifySignedIn is Identify for a sign-in. The key is the one that it was made for, or nil if there is none.
func (p *Policy) IdentifySignedIn(key ssh.PublicKey, signIn SignIn, now time.Time) (Identity, error) {
	if key != nil {
		if err := p.CheckSignInKey(key); err != nil {
			return Identity{}, err
		}
	}
	if !now.Before(p.SignInEnds(signIn)) {
		return Identity{}, ErrSignInExpired
	}
	if err := p.checkPerson(signIn.User, now); err != nil && signIn.Workload == "" {
		return Identity{}, err
	}
	if !p.Users[signIn.User].MaySignIn() {
		return Identity{}, fmt.Errorf("the user %s has keys in the gateway's configuration, and no `sso: true`", signIn.User)
	}
	return Identity{User: signIn.User, Groups: signIn.Groups, Key: key, At: now, SignIn: &signIn}, nil
}

// MaySignIn reports whether the provider can vouch for an entry's name.
func (u User) MaySignIn() bool { return u.SSO || !u.ListsKeys }

// MayDoAnything reports whether any rule could apply to someone, or they may approve, or see the records.
func (p *Policy) MayDoAnything(id Identity) bool {
	return len(p.RulesFor(id.AsIfApproved())) > 0 || p.MayAudit(id) || p.IsApprover(id)
}

// MayOperate reports whether someone may end connections.
func (p *Policy) MayOperate(id Identity) bool { return overlap(p.Operators, p.GroupsOf(id)) }

// MayAudit reports whether someone may see every record.
func (p *Policy) MayAudit(id Identity) bool {
	return overlap(p.Auditors, p.GroupsOf(id)) || p.MayOperate(id)
}
