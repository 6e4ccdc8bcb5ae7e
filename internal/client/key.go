package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/proxy"
	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

// leaseTimeout allows for others who hold the key's lock while making an RSA key.
const leaseTimeout = 10 * time.Second

// keyDelivery gets the key for one ssh login to its instance. Its failure is only
// a warning, since the user may have another key.
type keyDelivery struct {
	prepare func() // returns once the key is there, or cannot be
	release func()
	ownKey  bool
}

// extraWrites covers the requests with which ssh offers a key and then signs, since
// between them it may ask for the passphrase of the user's own key.
func (k keyDelivery) extraWrites() int {
	if k.ownKey {
		return 4
	}
	return 0
}

// startKeyDelivery begins the first push, to run while the session opens.
func (c *Client) startKeyDelivery(ctx context.Context, instance proxy.Instance, user string) (keyDelivery, error) {
	delivery := keyDelivery{prepare: func() {}, release: func() {}, ownKey: c.Options.PublicKey != ""}
	if user == "" || c.Options.KeyDelivery == DeliverNothing {
		return delivery, nil
	}
	warn := func(err error) {
		if ctx.Err() == nil {
			c.Warn(fmt.Sprintf("no key was pushed for %s@%s", user, instance.ID), err)
		}
	}

	push := &login.Push{Pusher: c.Pusher(instance), State: c.State, InstanceID: instance.ID, User: user}
	if delivery.ownKey {
		var err error
		if push.Key, err = c.readOwnKey(); err != nil {
			return keyDelivery{}, err
		}
	} else {
		lease, err := c.leaseKey(ctx)
		if err != nil {
			delivery.prepare = sync.OnceFunc(func() { warn(err) })
			return delivery, nil
		}
		push.Key = lease.PublicKey()
		delivery.release = func() { _ = lease.Release() } // the next login retires what this one cannot
	}
	c.Logger.Info("using a key", zap.String("fingerprint", ssh.FingerprintSHA256(push.Key)))

	first := make(chan error, 1)
	go func() { first <- push.Ensure(ctx) }()
	awaitFirst := sync.OnceValue(func() error {
		if err := <-first; c.Options.Wait == 0 && !c.Options.Start {
			return err
		}
		return nil // the instance may not have been up then, so a failure is tried again
	})
	refused := false
	delivery.prepare = func() {
		if refused {
			return
		}
		err := awaitFirst()
		if err == nil {
			err = push.Ensure(ctx)
		}
		if refused = err != nil; refused {
			warn(err)
		}
	}
	return delivery, nil
}

func (c *Client) readOwnKey() (ssh.PublicKey, error) {
	path, err := openssh.ExpandHome(c.Options.PublicKey)
	if err == nil {
		var key ssh.PublicKey
		if key, err = sshkeys.ReadPublicKey(path); err == nil {
			return key, nil
		}
	}
	return nil, &proxy.Error{Problem: err.Error(), Hint: "Give --public-key a file such as ~/.ssh/id_ed25519.pub."}
}

func (c *Client) leaseKey(ctx context.Context) (*sshkeys.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	path, err := openssh.ExpandHome(c.Options.IdentityFile())
	if err == nil {
		var lease *sshkeys.Lease
		if lease, err = sshkeys.Acquire(ctx, path, c.Options.KeyType); err == nil {
			return lease, nil
		}
	}
	return nil, &proxy.Error{Problem: err.Error(), Hint: "Name a writable path in both --identity and ssh's IdentityFile."}
}
