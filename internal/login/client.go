package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// handshakeTimeout allows for a busy host, and is within the time that sshd allows.
const handshakeTimeout = time.Minute

// ErrDenied is wrapped by the error for a key that was delivered but not accepted.
var ErrDenied = errors.New("the login was denied")

// Client is an SSH connection that has logged in. Its holder must serve Channels and
// Requests, as [ssh.NewClient] does.
type Client struct {
	ssh.Conn
	Channels <-chan ssh.NewChannel
	Requests <-chan *ssh.Request
	Tunnel   *Tunnel
}

// Serve returns the library's client, which rejects the server's channels and requests.
func (c *Client) Serve() *ssh.Client { return ssh.NewClient(c.Conn, c.Channels, c.Requests) }

// LogIn logs in with the request's Signer. If it fails, it aborts the tunnel.
func (t *Tunnel) LogIn(ctx context.Context) (*Client, error) {
	client, err := t.logIn(ctx)
	if err != nil {
		t.Abort()
	}
	return client, err
}

func (t *Tunnel) logIn(ctx context.Context) (*Client, error) {
	if err := t.AwaitKey(ctx); err != nil {
		return nil, err
	}
	err := t.hostKeys.wait(ctx)
	if errors.Is(err, ErrConsoleFailed) && t.access.MayBeBooting {
		// EC2 may not have known a new instance when the dial began.
		err = t.access.HostKeys(t.request.To, t.request.Port)(t.life, &t.config)
	}
	if err != nil {
		return nil, err
	}
	config := t.config
	config.Config = clientAlgorithms()
	config.ClientVersion = cmp.Or(t.request.Version, "SSH-2.0-ssm-proxy")
	config.BannerCallback = t.showBanner
	config.User = t.request.User
	config.AuthCallback = t.offerKeyOnce

	// ClientConfig.Timeout covers only a dial, which is not the library's here.
	tooSlow := fmt.Errorf("no SSH handshake within %v", handshakeTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeTimeout, tooSlow)
	defer cancel()
	stopWatching := context.AfterFunc(ctx, t.Abort)
	conn, channels, requests, err := ssh.NewClientConn(t, "instance:22", &config)
	if !stopWatching() {
		return nil, context.Cause(ctx)
	}
	// These need no "handshake failed" in front of them.
	if mismatch, ok := errors.AsType[*HostKeyError](err); ok {
		return nil, mismatch
	}
	if explained, ok := errors.AsType[*hint.Error](err); ok {
		return nil, explained
	}
	if err != nil {
		return nil, err
	}
	return &Client{Conn: conn, Channels: channels, Requests: requests, Tunnel: t}, nil
}

func (t *Tunnel) showBanner(text string) error {
	if t.request.OnBanner != nil {
		t.request.OnBanner(text)
	}
	return nil
}

func (t *Tunnel) offerKeyOnce(auth *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	const method = "publickey"
	switch {
	case !slices.Contains(auth.AllowedMethods, method), slices.Contains(auth.PartialSuccessMethods, method):
		return nil, &hint.Error{
			Problem: fmt.Sprintf("sshd wants more than a key from %q: %s", t.request.User,
				strings.Join(auth.AllowedMethods, ", ")),
			Hint: "Check PubkeyAuthentication and AuthenticationMethods in its configuration, or use ssh itself.",
		}
	case slices.Contains(auth.TriedMethods, method):
		if err := t.pushFailure(); err != nil {
			return nil, err
		}
		return nil, &hint.Error{
			Problem: fmt.Sprintf("AWS took the key, but sshd denied it for %q", t.request.User),
			Hint: "A push proves nothing about the host. Check that the user exists there (ec2-user, ubuntu, admin); " +
				"that the ec2-instance-connect package is installed and is sshd's AuthorizedKeysCommand; " +
				"and that the metadata service is on and the clock is right.",
			Err: ErrDenied,
		}
	}
	return ssh.PublicKeys(t.request.Signer), nil
}
