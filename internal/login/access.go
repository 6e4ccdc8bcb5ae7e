// Package login gets a key to an instance in time for a login, and can make the login too.
package login

import (
	"context"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// LongestLogin is how long after its key exchange ssh may still need its key file.
const LongestLogin = time.Minute

// Access opens tunnels to targets, and logs in. It is safe for concurrent use, and logins that use
// one Access share their pushes. It remembers each key, so it is for one command or request.
type Access struct {
	Transport transport.Transport
	Pusher    Pusher
	// HostKeys returns the check for the SSH server on a port. Only SSH uses it.
	HostKeys func(to target.Target, port int) HostKeyCheck

	// Shared is where processes tell each other of their pushes. It may be empty.
	Shared statedir.Dir
	// MayBeBooting says that Transport waits for a target to come up, so that a push
	// which fails meanwhile is worth repeating.
	MayBeBooting bool

	pushes sync.Map // of *push, by its name
}

// A HostKeyCheck sets which host keys a client asks for, and which it accepts.
type HostKeyCheck func(context.Context, *ssh.ClientConfig) error

// A Request is for one connection.
type Request struct {
	To   target.Target
	Port int
	// Transport replaces the Access's own for this connection. It may be nil.
	Transport transport.Transport

	// User and Key are what to push. With no Key and no Signer, nothing is.
	User string
	Key  ssh.PublicKey
	// Signer takes the place of Key when this process is the SSH client.
	Signer ssh.Signer

	// StandIn returns a key that the client will offer before Key, and that is pushed too in case the server
	// allows few tries. It and its result may be nil.
	StandIn func() ssh.PublicKey

	// KeyMayPrompt says that the client may stop to ask for the key's passphrase.
	KeyMayPrompt bool
	// OnPushFailed is told of the first failure to push. The connection goes on, since
	// the client may have another key. It may be nil.
	OnPushFailed func(error)
	// OnLogin is called when an SSH client is about to authenticate. It may be nil.
	OnLogin func()

	// Version replaces the version that this process gives as an SSH client. It may be empty.
	Version string
	// OnBanner is given what the server shows before a login. It may be nil.
	OnBanner func(string)
}

func (r Request) publicKey() ssh.PublicKey {
	if r.Signer != nil {
		return r.Signer.PublicKey()
	}
	return r.Key
}

// Push delivers the request's key, unless that has just been done.
func (a *Access) Push(ctx context.Context, r Request) error {
	key := r.publicKey()
	if key == nil {
		return nil
	}
	if r.StandIn != nil {
		var beside sync.WaitGroup
		defer beside.Wait()
		beside.Go(func() { _ = a.Push(ctx, Request{To: r.To, User: r.User, Key: r.StandIn()}) }) // Key may yet do.
	}
	// The delivery method is part of the name, since the host may ignore one of them.
	name := statedir.Name(r.To.ID, r.User, string(key.Marshal()), string(a.Pusher.Delivery()))
	fresh := &push{name: name, turn: make(chan struct{}, 1)}
	if r.Signer == nil {
		fresh.shared = a.Shared.Sub("pushes")
	}
	stored, _ := a.pushes.LoadOrStore(name, fresh)
	return stored.(*push).ensure(ctx, func(ctx context.Context) error {
		return a.Pusher.Push(ctx, r.To, r.User, key)
	})
}

// SSH logs in with the request's Signer. If it fails, it leaves no session open.
func (a *Access) SSH(ctx context.Context, r Request) (*Client, error) {
	tunnel, err := a.Tunnel(ctx, r)
	if err != nil {
		return nil, err
	}
	return tunnel.LogIn(ctx)
}
