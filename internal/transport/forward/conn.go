package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

// closeLimit is how long Close waits for delivery. It is short, since callers expect Close to return.
const closeLimit = 10 * time.Second

// Conn gives the tunnel over to a single connection, whose Close ends the session. If it
// fails, it closes the tunnel.
func (t *Tunnel) Conn(ctx context.Context) (net.Conn, error) {
	server, err := t.connect(ctx)
	if err != nil {
		_ = t.Close()
		return nil, err
	}
	// The pipes supply the deadlines, which an old agent's streams lack. Each direction
	// has its own, so that writes can fail while a reply is still to be read.
	upload, uploadEnd := net.Pipe()
	reply, replyEnd := net.Pipe()
	c := &soleConn{
		tunnel: t,
		server: server,
		upload: upload,
		reply:  reply,
		ended:  make(chan struct{}),
	}
	// The reply is dropped once the caller has closed, so that the agent's close can still be seen.
	caller := relay.End{From: relay.Source(uploadEnd), To: newClientEnd(replyEnd)}
	c.copying = relay.Start(caller, relay.Conn(server))
	go func() {
		select {
		case <-c.copying.InputDone():
		case <-c.ended:
		}
		_ = uploadEnd.Close()
	}()
	go func() {
		c.failure = c.awaitReply()
		close(c.ended)
		_ = replyEnd.Close()
	}()
	return c, nil
}

// soleConn is the only connection of its tunnel.
type soleConn struct {
	tunnel  *Tunnel
	server  *serverEnd
	copying *relay.Relay

	upload, reply net.Conn // the caller's ends of the pipes

	ended   chan struct{} // closed when the server's side is over
	failure error         // set before that; nil for a clean end

	closed   atomic.Bool
	closing  sync.Once
	closeErr error
}

// awaitReply returns why the reply ended, or nil if the server ended it.
func (c *soleConn) awaitReply() error {
	if err := c.server.awaitClose(context.Background(), c.copying, relay.ReplyLimit{}); err != nil {
		return c.tunnel.explain(err)
	}
	return nil
}

func (c *soleConn) Read(p []byte) (int, error) {
	n, err := c.reply.Read(p)
	return n, c.explain(err)
}

func (c *soleConn) Write(p []byte) (int, error) {
	n, err := c.upload.Write(p)
	return n, c.explain(err)
}

// explain replaces the error for the end of a pipe with the reason for it.
func (c *soleConn) explain(err error) error {
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	if c.closed.Load() {
		return net.ErrClosed
	}
	select {
	case <-c.ended:
		return cmp.Or(c.failure, err)
	default:
		// Only the upload has ended.
		return cmp.Or(c.tunnel.Err(), err)
	}
}

// Close first delivers what was written, and reports if it cannot.
func (c *soleConn) Close() error {
	c.closing.Do(func() {
		c.closed.Store(true)
		_ = c.upload.Close()
		_ = c.reply.Close()
		c.closeErr = errors.Join(c.deliver(), c.tunnel.Close())
		<-c.ended
	})
	return c.closeErr
}

func (c *soleConn) deliver() error {
	if isClosed(c.ended) && c.failure == nil {
		return nil
	}
	if err := c.server.deliver(c.copying, closeLimit); err != nil {
		return fmt.Errorf("%w: %w", ErrUndelivered, c.tunnel.explain(err))
	}
	return nil
}

func (c *soleConn) LocalAddr() net.Addr  { return c.reply.LocalAddr() }
func (c *soleConn) RemoteAddr() net.Addr { return c.reply.RemoteAddr() }

func (c *soleConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *soleConn) SetReadDeadline(t time.Time) error {
	return c.deadlineError(c.reply.SetReadDeadline(t))
}

func (c *soleConn) SetWriteDeadline(t time.Time) error {
	return c.deadlineError(c.upload.SetWriteDeadline(t))
}

// deadlineError ignores a pipe whose far end has closed. A caller that sets a deadline
// before each read must still reach the read, which says how the connection ended.
func (c *soleConn) deadlineError(err error) error {
	if err != nil && c.closed.Load() {
		return net.ErrClosed
	}
	return nil
}
