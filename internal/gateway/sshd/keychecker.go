package sshd

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// identityKey finds the identity in a connection's Permissions.ExtraData. A certificate can
// supply Extensions, but not that.
type identityKey struct{}

// signInKey finds there, in the identity's place, a key that is to be signed in.
type signInKey struct{}

// A keyChecker judges the keys of one handshake, and belongs to its goroutine.
type keyChecker struct {
	server *Server
	conn   ssh.ServerPreAuthConn
	// storeFailed spares the client a timeout for each key on the way to a listed one.
	storeFailed bool
}

func wantsSignIn(cfg *config.Config, meta ssh.ConnMetadata) bool {
	return cfg.SignsIn() && meta.User() == policy.SignInRoute
}

// greet sends a banner before any key is offered, since a user who has none would see only "Permission denied".
func (k *keyChecker) greet(meta ssh.ConnMetadata) string {
	if !wantsSignIn(k.server.Access.Config(), meta) {
		return ""
	}
	return "ssm-gatewayd: this signs your SSH key in. If you have none, make one with ssh-keygen.\r\n"
}

// offered changes nothing, because it is also called for keys that never sign.
func (k *keyChecker) offered(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
	cfg := k.server.Access.Config()
	if wantsSignIn(cfg, meta) {
		// A refusal makes the client go on to its next key.
		if err := cfg.CheckSignInKey(key); err != nil {
			skipped := policy.Identity{Key: key}.Fingerprint()
			return nil, offerError{key: key, error: tell(err, fmt.Sprintf("skipping %s: %v", skipped, err))}
		}
		return &ssh.Permissions{ExtraData: map[any]any{signInKey{}: key}}, nil
	}
	identity, err := cfg.Identify(key, time.Now())
	if errors.Is(err, policy.ErrUnknownKey) && cfg.SignsIn() {
		identity, err = k.findSignedIn(cfg, key)
	}
	if err != nil {
		return nil, offerError{key: key, owner: certifiedUser(cfg, key), error: err}
	}
	permissions := &ssh.Permissions{ExtraData: map[any]any{identityKey{}: identity}}
	if certificate := identity.Certificate(); certificate != nil {
		// Given these, the library enforces source-address.
		permissions.CriticalOptions = certificate.CriticalOptions
	}
	return permissions, nil
}

// signed reads a sign-in again, because it may have been voided while the client held its signature back.
func (k *keyChecker) signed(
	meta ssh.ConnMetadata, key ssh.PublicKey, permissions *ssh.Permissions, _ string,
) (*ssh.Permissions, error) {
	identity, isUser := permissions.ExtraData[identityKey{}].(policy.Identity)
	var err error
	if identity.SignIn != nil {
		permissions, err = k.offered(meta, key)
	}
	if err == nil && isUser {
		k.tellOfNewKeys(identity)
	}
	return permissions, err
}

// tellOfNewKeys shows a person the other keys that have been signed in as them, since a device code can be phished.
func (k *keyChecker) tellOfNewKeys(id policy.Identity) {
	cfg := k.server.Access.Config()
	if cfg.SSO == nil || cfg.SSO.Flow != policy.Device || !cfg.Users[id.User].MaySignIn() || k.storeFailed {
		return
	}
	for _, added := range auth.TakeNewKeys(k.server.Records, id) {
		const format = "ssm-gatewayd: a new key, %s, was signed in as you at %s, from %s. " +
			"If that was not you, ask an operator to disconnect you.\r\n"
		_ = k.conn.SendAuthBanner(fmt.Sprintf(format, added.Key, formatEnd(added.Since), added.Source))
	}
}

func (k *keyChecker) findSignedIn(cfg *config.Config, key ssh.PublicKey) (policy.Identity, error) {
	if k.storeFailed {
		return policy.Identity{}, policy.ErrUnknownKey
	}
	// A disconnection during the lookup must count as later than this.
	now := time.Now()
	signIn, err := k.server.Access.SignIns.Find(key)
	if errors.Is(err, auth.ErrNotSignedIn) {
		return policy.Identity{}, policy.ErrUnknownKey
	}
	if err != nil {
		// One damaged record must not keep the client's other keys from being looked up.
		k.storeFailed = !errors.Is(err, auth.ErrDamaged)
		k.server.Access.Metrics.SignInLookupErrors.Inc()
		err = fmt.Errorf("cannot read the key's sign-in: %w", err)
		switch {
		case errors.Is(err, auth.ErrNotMigrated):
			return policy.Identity{}, tell(err, "your key's sign-in is from before the gateway signed its records, "+
				"and has not been migrated; sign in again with: "+cfg.SignInCommand(false))
		case signed.IsFault(err):
			return policy.Identity{}, tell(err, "your key's sign-in does not have the gateway's signature; "+
				"sign in again with: "+cfg.SignInCommand(false))
		}
		return policy.Identity{}, tell(err, "sign-ins cannot be checked just now; only listed keys work")
	}
	identity, err := cfg.IdentifySignedIn(key, signIn, now)
	if errors.Is(err, policy.ErrSignInExpired) {
		return identity, tell(err, "your key's sign-in has expired; renew it with: "+cfg.SignInCommand(signIn.Workload != ""))
	}
	return identity, err
}

// tell adds a banner to the refusal of a key. The client has not authenticated, so the message must name no user.
func tell(err error, message string) error {
	return &ssh.BannerError{Err: err, Message: "ssm-gatewayd: " + message + ".\r\n"}
}

// certifiedUser returns whose certificate a key is, if nothing is wrong with it but the time.
func certifiedUser(cfg *config.Config, key ssh.PublicKey) string {
	certificate, ok := key.(*ssh.Certificate)
	if !ok {
		return ""
	}
	identity, err := cfg.Identify(key, time.Unix(int64(certificate.ValidAfter), 0))
	if err != nil {
		return ""
	}
	return identity.User
}
