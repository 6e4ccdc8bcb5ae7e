package policy

import (
	"crypto/rsa"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

// An Identity is a user, with the proof of who they are: a listed key, a certificate or a sign-in.
type Identity struct {
	User string
	// Groups are those that a provider or a CA vouches for. GroupsOf adds those in the configuration.
	Groups []string
	Key    ssh.PublicKey // nil if a sign-in is the only proof
	At     time.Time     // when a certificate's or a sign-in's validity was judged
	SignIn *SignIn       // nil unless a provider vouched for the user
	// Approvals returns the user's, as they are at each call. It may be nil.
	Approvals func() []Approval

	asIfRecent, asIfApproved bool
}

// AsIfRecent returns the identity as it would be just after a sign-in. Nothing may be granted to that.
func (id Identity) AsIfRecent() Identity {
	id.asIfRecent = true
	return id
}

// AsIfApproved is AsIfRecent that also has every rule that the user may ask for.
func (id Identity) AsIfApproved() Identity {
	id.asIfRecent, id.asIfApproved = true, true
	return id
}

func (id Identity) approvals() []Approval {
	if id.Approvals == nil {
		return nil
	}
	return id.Approvals()
}

// Certificate returns the identity's certificate, or nil.
func (id Identity) Certificate() *ssh.Certificate {
	certificate, _ := id.Key.(*ssh.Certificate)
	return certificate
}

// Fingerprint is that of the key itself, as sshd logs it. It is empty if there is no key.
func (id Identity) Fingerprint() string {
	if id.Key == nil {
		return ""
	}
	if certificate := id.Certificate(); certificate != nil {
		return ssh.FingerprintSHA256(certificate.Key)
	}
	return ssh.FingerprintSHA256(id.Key)
}

// Permits reports whether a certificate has the extension permit-WHAT. A plain key
// has no such limits.
func (id Identity) Permits(what string) bool {
	certificate := id.Certificate()
	if certificate == nil {
		return true
	}
	_, ok := certificate.Extensions["permit-"+what]
	return ok
}

// ErrUnknownKey reports a plain key that no user has.
var ErrUnknownKey = errors.New("the key is nobody's")

var errRevoked = errors.New("the key or certificate is revoked")

// Identify has no side effects, since it is also asked about keys that are only
// offered. The caller must enforce a certificate's source-address.
func (p *Policy) Identify(key ssh.PublicKey, now time.Time) (Identity, error) {
	user, groups, err := p.userOf(key, now)
	if err != nil {
		return Identity{}, err
	}
	if err := p.checkPerson(user, now); err != nil {
		return Identity{}, err
	}
	return Identity{User: user, Groups: groups, Key: key, At: now}, nil
}

// checkPerson says why the file bars a name, however it was proved, except by a job's token.
func (p *Policy) checkPerson(user string, now time.Time) error {
	if p.IsWorkload(user) {
		return fmt.Errorf("the name %s is a workload's", user)
	}
	if p.Users[user].Expires.Passed(now) {
		return fmt.Errorf("the user %s has expired", user)
	}
	return p.checkSpelling(user)
}

// Upholds reports whether an identity that was proved earlier is still the same person's. A certificate
// or a sign-in is judged by the time of that proof, but a user's expiry by the present.
func (p *Policy) Upholds(proven Identity, now time.Time) bool {
	current, err := p.Identify(proven.Key, proven.At)
	if proven.SignIn != nil && errors.Is(err, ErrUnknownKey) {
		current, err = p.IdentifySignedIn(proven.Key, *proven.SignIn, proven.At)
	}
	isSame := err == nil && current.User == proven.User && slices.Equal(current.Groups, proven.Groups)
	return isSame && !p.Users[proven.User].Expires.Passed(now)
}

// GroupsOf returns all of someone's groups.
func (p *Policy) GroupsOf(id Identity) []string {
	groups := slices.Concat(id.Groups, p.Users[id.User].Groups)
	if workload := p.workloads[id.User]; workload != nil {
		groups = append(groups, workload.Groups...)
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// NamedGroupsOf returns those of someone's groups that can decide anything.
func (p *Policy) NamedGroupsOf(id Identity) []string {
	return slices.DeleteFunc(p.GroupsOf(id), func(group string) bool { return !p.groups[strings.ToLower(group)] })
}

func (p *Policy) userOf(key ssh.PublicKey, now time.Time) (user string, groups []string, _ error) {
	if key == nil {
		return "", nil, ErrUnknownKey
	}
	if certificate, ok := key.(*ssh.Certificate); ok {
		return p.userOfCertificate(certificate, now)
	}
	if p.Revokes(key) {
		return "", nil, errRevoked
	}
	user, known := p.owners[wire(key)]
	if !known {
		return "", nil, ErrUnknownKey
	}
	return user, nil, nil
}

func (p *Policy) userOfCertificate(certificate *ssh.Certificate, now time.Time) (string, []string, error) {
	user, groups := p.readPrincipals(certificate)
	if !IsName(user) {
		return "", nil, errors.New("no principal of the certificate is a user")
	}
	if slices.Contains(p.RevokedSerials, value.Number(certificate.Serial)) {
		return "", nil, errRevoked
	}
	if err := p.checkCertificate(certificate, ssh.UserCert, p.UserCAKeys(), user, now); err != nil {
		return "", nil, err
	}
	return user, groups, nil
}

// readPrincipals returns the first principal that is a user. Where principals are groups too, only their
// order counts, so that a group with a user's name cannot make its members that user.
func (p *Policy) readPrincipals(certificate *ssh.Certificate) (user string, groups []string) {
	principals := certificate.ValidPrincipals
	if len(principals) > 0 && p.trustsForGroups(certificate.SignatureKey) {
		return principals[0], principals[1:]
	}
	i := slices.IndexFunc(principals, p.IsUser)
	if i < 0 {
		return "", nil
	}
	return principals[i], nil
}

// IsUser reports whether users lists a name.
func (p *Policy) IsUser(name string) bool {
	_, known := p.Users[name]
	return known
}

// StillAdmits reports whether an entry in users, or a rule that has a user's name, lets them come back.
func (p *Policy) StillAdmits(user string, now time.Time) bool {
	entry, isListed := p.Users[user]
	if entry.Expires.Passed(now) {
		return false
	}
	isVouchedFor := p.SSO != nil && entry.MaySignIn() ||
		slices.ContainsFunc(p.UserCAs, func(ca value.UserCA) bool { return isListed || ca.GroupsFromPrincipals })
	hasRule := len(p.RulesFor(Identity{User: user}.AsIfApproved())) > 0
	return len(entry.Keys) > 0 || p.IsWorkload(user) || isVouchedFor && (isListed || hasRule)
}

// HasOwnProof reports whether the file alone lets a user in: by a key, by a workload's token, or by a certificate.
func (p *Policy) HasOwnProof(user string) bool {
	entry, isListed := p.Users[user]
	hasKey := slices.ContainsFunc(entry.Keys, func(key value.Key) bool { return !p.Revokes(key.PublicKey) })
	return p.IsWorkload(user) || !entry.Expires.Passed(p.Now()) && (hasKey || isListed && len(p.UserCAs) > 0)
}

// CanSignIn reports whether a provider could sign a key in for a user.
func (p *Policy) CanSignIn(user string) bool {
	return p.IsWorkload(user) || p.SSO != nil && p.Users[user].MaySignIn()
}

// MayBeVouchedFor reports whether a provider or a CA could bring a user in, with groups of its own choosing.
func (p *Policy) MayBeVouchedFor(user string) bool {
	byCA := slices.ContainsFunc(p.UserCAs, func(ca value.UserCA) bool { return ca.GroupsFromPrincipals })
	return p.checkPerson(user, p.Now()) == nil && (byCA || p.CanSignIn(user))
}

// CheckHost checks that key is a host CA's certificate for one of an instance's names.
func (p *Policy) CheckHost(key ssh.PublicKey, names []string, now time.Time) error {
	certificate, ok := key.(*ssh.Certificate)
	if !ok {
		return errors.New("the instance has no host certificate")
	}
	i := slices.IndexFunc(names, func(name string) bool {
		return name != "" && slices.Contains(certificate.ValidPrincipals, name)
	})
	if i < 0 {
		return fmt.Errorf("the host certificate is for none of %q", names)
	}
	return p.checkCertificate(certificate, ssh.HostCert, p.HostCAs, names[i], now)
}

// checkCertificate adds all that the library's CheckCert leaves out.
func (p *Policy) checkCertificate(
	certificate *ssh.Certificate, certType uint32, authorities []value.Key, principal string, now time.Time,
) error {
	checker := ssh.CertChecker{Clock: func() time.Time { return now }}
	if certType == ssh.UserCert {
		checker.SupportedCriticalOptions = []string{"source-address"}
	}
	switch {
	case certificate.CertType != certType:
		return errors.New("the certificate is of the wrong type")
	case !containsKey(authorities, certificate.SignatureKey):
		return errors.New("the certificate is not from a trusted CA")
	case p.Revokes(certificate):
		return errRevoked
	case IsWeak(certificate.Key), certificate.Signature.Format == ssh.KeyAlgoRSA:
		return errors.New("the certificate's key is too weak, or it is signed with SHA-1")
	}
	return checker.CheckCert(principal, certificate)
}

// Revokes reports whether a key, or a certificate's key or CA, is revoked.
func (p *Policy) Revokes(key ssh.PublicKey) bool {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return containsKey(p.RevokedKeys, certificate.Key) || containsKey(p.RevokedKeys, certificate.SignatureKey)
	}
	return containsKey(p.RevokedKeys, key)
}

func containsKey(keys []value.Key, key ssh.PublicKey) bool {
	wanted := wire(key)
	return slices.ContainsFunc(keys, func(k value.Key) bool { return wire(k) == wanted })
}

// UserCAKeys returns the keys of user_cas.
func (p *Policy) UserCAKeys() []value.Key {
	keys := make([]value.Key, len(p.UserCAs))
	for i, ca := range p.UserCAs {
		keys[i] = ca.Key
	}
	return keys
}

func (p *Policy) trustsForGroups(key ssh.PublicKey) bool {
	for _, ca := range p.UserCAs {
		if ca.GroupsFromPrincipals && wire(ca.Key) == wire(key) {
			return true
		}
	}
	return false
}

func wire(key ssh.PublicKey) string { return string(key.Marshal()) }

// MinRSABits is the size of the smallest RSA key that is accepted.
const MinRSABits = 2048

// IsWeak reports whether a key is DSA, or a small RSA key.
func IsWeak(key ssh.PublicKey) bool {
	if typed, ok := key.(ssh.CryptoPublicKey); ok {
		if public, ok := typed.CryptoPublicKey().(*rsa.PublicKey); ok {
			return public.N.BitLen() < MinRSABits
		}
	}
	return key.Type() == "ssh-dss"
}
