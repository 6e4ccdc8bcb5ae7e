package sshd

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

// openTunnel runs a tunnel to its end. It returns an error only if it has not answered the opening.
func (c *client) openTunnel(opening ssh.NewChannel, channel access.Channel) error {
	to, _ := destinationOf(opening) // OpenTunnel denies an empty address.
	tunnel, err := c.access.OpenTunnel(channel, to, c.route.OSUser)
	if err != nil {
		return err
	}
	defer tunnel.Close()
	return c.carry(opening, tunnel)
}

// relayStream relays a plain session, and delivers what the client sent before it returns.
func (c *client) relayStream(ctx context.Context, channel tunnelChannel, stream transport.Stream) error {
	stop := context.AfterFunc(c.access.Context(), func() { _ = stream.SetWriteDeadline(time.Now().Add(lastWriteTimeout)) })
	defer stop()
	copying := relay.Start(relay.Conn(channel), relay.Conn(stream))
	err := copying.Wait(ctx, relay.ReplyLimit{Wait: c.access.ReplyWait(), Sync: stream.Sync})
	if err == nil {
		// Only a reply that is whole gets an end of input before the channel is closed.
		_ = channel.CloseWrite()
		return nil
	}
	if ctx.Err() != nil {
		// Close delivers the rest of the upload, for as long as that makes progress.
		return stream.Close()
	}
	return err
}

func (c *client) relayForwarded(ctx context.Context, channel tunnelChannel, tunnel *forward.Tunnel) error {
	// Only closing the tunnel frees a connection that is stuck in a write.
	stop := context.AfterFunc(c.access.Context(), func() {
		time.AfterFunc(lastWriteTimeout, func() { _ = tunnel.Close() })
	})
	defer stop()
	return tunnel.Carry(ctx, channel)
}

var (
	errUploadCut        = errors.New("the client closed the tunnel before all that it sent was delivered")
	errOnlyTunnelFailed = errors.New("its only tunnel failed")
)

// carry accepts, relays and audits a tunnel's channel.
func (c *client) carry(opening ssh.NewChannel, tunnel *access.Tunnel) error {
	if err := c.access.OpenChannel(tunnel); err != nil {
		return err
	}
	accepted, messages, err := opening.Accept()
	if err != nil {
		c.access.CloseChannel(tunnel, access.Outcome{Err: err})
		return nil
	}
	go sshconn.Discard(accepted.Stderr())
	channel := sshconn.NewMetered(accepted, c.bytes)
	// ctx ends once the client has closed the channel and its input has been read.
	ctx, cancel := context.WithCancel(c.access.Context())
	defer cancel()
	var uploadCut atomic.Bool
	go func() {
		ssh.DiscardRequests(messages)
		uploadCut.Store(!channel.AwaitEndOfInput(ctx))
		cancel()
	}()

	if tunnel.Stream != nil {
		err = c.relayStream(ctx, tunnelChannel{channel}, tunnel.Stream)
	} else {
		err = c.relayForwarded(ctx, tunnelChannel{channel}, tunnel.Forwarded)
	}
	if uploadCut.Load() {
		err = errUploadCut
	}
	c.access.CloseChannel(tunnel, outcomeOf(channel, err))
	// SSH has no reset, and ssh -W exits 0 however its channel closes. Losing its
	// connection is the one failure that it reports.
	failedWhileOpen := err != nil && ctx.Err() == nil
	if failedWhileOpen && isStdioForward(opening) && c.channels.Load() == 1 {
		c.access.End(errOnlyTunnelFailed)
		return nil
	}
	_ = accepted.Close()
	return nil
}

// tunnelChannel is the client's side of a tunnel's relay.
type tunnelChannel struct{ *sshconn.Metered }

// Write hides failures. A write fails only once the client has closed the channel, and
// that must not stop the relay while the client's upload is still under way.
func (t tunnelChannel) Write(p []byte) (int, error) {
	_, _ = t.Metered.Write(p)
	return len(p), nil
}

// Close does nothing, because carry may have to end the whole connection instead.
func (tunnelChannel) Close() error { return nil }
