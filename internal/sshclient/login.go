// Package sshclient logs in to an instance from inside this process, with a key
// that is never written down.
package sshclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/proxy"
)

const handshakeTimeout = time.Minute

// ErrDenied is wrapped by the error for a key that was delivered but not accepted.
var ErrDenied = errors.New("the login was denied")

// Login is all that one SSH connection needs.
type Login struct {
	User string
	Key  ssh.Signer

	// These three run at once.
	Dial     func(context.Context) (net.Conn, error)
	Push     func(context.Context) error
	HostKeys func(context.Context, *ssh.ClientConfig) error
}

// Algorithms lists what we negotiate: nothing with SHA-1, and only AES-GCM.
func Algorithms() ssh.Config {
	return ssh.Config{
		KeyExchanges: []string{
			ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeCurve25519, ssh.KeyExchangeECDHP256, ssh.KeyExchangeECDHP384, ssh.KeyExchangeECDHP521,
		},
		Ciphers: []string{ssh.CipherAES128GCM, ssh.CipherAES256GCM},
		MACs:    []string{ssh.HMACSHA256ETM, ssh.HMACSHA512ETM}, // GCM uses none
	}
}

// Connect logs in. If it fails, it leaves no session open.
func (l Login) Connect(ctx context.Context) (ssh.Conn, <-chan ssh.NewChannel, <-chan *ssh.Request, error) {
	config := &ssh.ClientConfig{Config: Algorithms(), User: l.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(l.Key)}, ClientVersion: "SSH-2.0-ssm-proxy"}
	preparing, stop := context.WithCancel(ctx)
	defer stop()
	var prepared errgroup.Group
	prepared.Go(func() error { return l.Push(preparing) })
	prepared.Go(func() error { return l.HostKeys(preparing, config) })
	// The dial's error says the most, so the others do not cut it short.
	stream, err := l.Dial(ctx)
	if err != nil {
		stop()
		_ = prepared.Wait()
		return nil, nil, nil, err
	}
	if err := prepared.Wait(); err != nil {
		Drop(stream)
		return nil, nil, nil, err
	}

	// ClientConfig.Timeout covers only a dial, which is not the library's here.
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeTimeout, fmt.Errorf("no SSH handshake within %v", handshakeTimeout))
	defer cancel()
	release := context.AfterFunc(ctx, func() { Drop(stream) })
	conn, channels, requests, err := ssh.NewClientConn(stream, "instance:22", config)
	if !release() {
		err = context.Cause(ctx)
	}
	if err == nil {
		return conn, channels, requests, nil
	}
	Drop(stream)
	if strings.Contains(err.Error(), "unable to authenticate") {
		err = &proxy.Error{
			Problem: fmt.Sprintf("AWS took the key, but sshd denied it for %q", l.User),
			Hint: "A push proves nothing about the host. Check that the user exists there (ec2-user, ubuntu, admin); that the " +
				"ec2-instance-connect package is installed and is sshd's AuthorizedKeysCommand; and that the metadata service is on " +
				"and the clock is right. Otherwise use --key-delivery run-command, or for FIPS --key-type rsa.",
			Err: ErrDenied,
		}
	}
	return nil, nil, nil, err
}

// Drop closes a stream without waiting to deliver what was written.
func Drop(stream net.Conn) {
	_ = stream.SetWriteDeadline(time.Now())
	_ = stream.Close()
}
