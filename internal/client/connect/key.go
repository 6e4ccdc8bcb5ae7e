package connect

import (
	"context"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// leaseTimeout allows for others who hold the key's lock while making an RSA key.
const leaseTimeout = 10 * time.Second

// heldKey is the key for one ssh login.
type heldKey struct {
	public      ssh.PublicKey // nil if there is nothing to deliver
	unavailable error         // why, if there should have been
	release     func()
	standIn     func() ssh.PublicKey // nil unless the key is ephemeral
}

// holdKey fails only for a key that the user named. Any other trouble with keys is a
// warning, since the user may have another.
func holdKey(ctx context.Context, options settings.Options, user string) (heldKey, error) {
	key := heldKey{release: sync.OnceFunc(func() {
		retireAbandoned(append(otherKeyFiles(options), options.IdentityFile()))
	})}
	if user == "" || options.KeyDelivery == keys.NoDelivery {
		return key, nil
	}
	if options.PublicKey != "" {
		public, err := readOwnKey(options.PublicKey)
		if err != nil {
			return key, &hint.Error{Problem: err.Error(), Hint: "Give --public-key a file such as ~/.ssh/id_ed25519.pub."}
		}
		key.public = public
		return key, nil
	}
	lease, err := leaseKey(ctx, options)
	if err != nil {
		key.unavailable = &hint.Error{
			Problem: err.Error(),
			Hint:    "Name a writable path in both --identity and ssh's IdentityFile.",
			Flags:   "identity",
		}
		return key, nil
	}
	key.public = lease.PublicKey()
	key.standIn = sync.OnceValue(func() ssh.PublicKey { return standInFor(ctx, options) })
	key.release = sync.OnceFunc(func() {
		_ = lease.Release() // If that fails, the next login removes the key.
		retireAbandoned(otherKeyFiles(options))
	})
	return key, nil
}

// standInFor returns a key of the user's own if ssh will offer several of those first. A hardened sshd would hang up
// before the ephemeral one had its turn.
func standInFor(ctx context.Context, options settings.Options) ssh.PublicKey {
	if len(openssh.AgentKeys("")) < openssh.FewestAuthTries {
		return nil // This spares most logins a run of ssh.
	}
	parent, line, found := openssh.Parent()
	ours, err := openssh.ExpandHome(options.IdentityFile())
	if !found || err != nil {
		return nil
	}
	return parent.QueueBefore(ours, parent.SettingsIfKnown(ctx, line)).StandIn
}

func readOwnKey(file string) (ssh.PublicKey, error) {
	path, err := openssh.ExpandHome(file)
	if err != nil {
		return nil, err
	}
	return keys.ReadPublic(path)
}

func leaseKey(ctx context.Context, options settings.Options) (*keys.Lease, error) {
	path, err := openssh.ExpandHome(options.IdentityFile())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	return keys.Acquire(ctx, path, options.KeyType)
}
