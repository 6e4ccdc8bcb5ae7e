// Package forward carries local connections through forwarding sessions.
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

	"github.com/xtaci/smux"

	"github.com/ssm-proxy/ssm-proxy/wsstream"
)

const (
	multiplexAfter   = "3.0.196.0"
	noKeepAliveAfter = "3.1.1511.0" // a mismatch ends an idle session within a minute

	// receiveBuffer is shared by all connections: the agent's smux cannot slow just one.
	receiveBuffer = 4 << 20
)

// Tunnel is one forwarding session.
type Tunnel struct {
	stream *wsstream.Conn
	open   func(context.Context) (io.ReadWriteCloser, error)
	mux    *smux.Session // nil with an old agent

	life context.Context // its cause is why the session ended
	end  context.CancelCauseFunc

	connections atomic.Int32
	// unreadSince is nil while the session is being read.
	unreadSince atomic.Pointer[time.Time]
	reading     sync.WaitGroup
}

// NewTunnel takes a session over. If it fails, it closes the session.
func NewTunnel(stream *wsstream.Conn) (*Tunnel, error) {
	t := &Tunnel{stream: stream}
	t.life, t.end = context.WithCancelCause(context.Background())
	agent := stream.Handshake()
	if !agent.Forwarding {
		return nil, errors.Join(errors.New("the session's document is not one for port forwarding"), t.Close())
	}
	if !agent.AgentNewerThan(multiplexAfter) {
		single := newUnmultiplexed(stream)
		t.open = func(ctx context.Context) (io.ReadWriteCloser, error) { return single.open(ctx, t.life) }
		t.reading.Go(func() { _, _ = io.Copy(single, watched{t}) })
		context.AfterFunc(t.life, single.fail)
		return t, nil
	}

	config := smux.DefaultConfig()
	config.Version, config.MaxReceiveBuffer = 1, receiveBuffer
	config.KeepAliveDisabled = agent.AgentNewerThan(noKeepAliveAfter)
	config.KeepAliveTimeout = 24 * time.Hour // the stream judges liveness, and can resume
	var err error
	if t.mux, err = smux.Client(watched{t}, config); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	t.open = func(context.Context) (io.ReadWriteCloser, error) { return t.mux.Open() }
	// The agent opens no streams, so this returns when the multiplexer fails.
	t.reading.Go(func() {
		_, err := t.mux.AcceptStream()
		t.end(fmt.Errorf("the agent broke the multiplexing protocol: %w", cmp.Or(err, smux.ErrInvalidProtocol)))
	})
	return t, nil
}

// Multiplexed reports whether the tunnel carries several connections at once.
func (t *Tunnel) Multiplexed() bool { return t.mux != nil }

// Done is closed when the session has ended. Err then says why, with io.EOF for a clean end.
func (t *Tunnel) Done() <-chan struct{} { return t.life.Done() }

// Err is nil until the session has ended.
func (t *Tunnel) Err() error { return context.Cause(t.life) }

// Close ends the session, and with it every connection.
func (t *Tunnel) Close() error {
	t.end(net.ErrClosed)
	_ = t.stream.SetWriteDeadline(time.Now())
	err := t.stream.Close()
	if t.mux != nil {
		_ = t.mux.Close()
	}
	t.reading.Wait()
	if errors.Is(err, wsstream.ErrIncomplete) {
		return nil // its connections were reset, which tells them
	}
	return err
}

// awaitConnections lets the connections of an ended session hand over what they hold.
func (t *Tunnel) awaitConnections(ctx context.Context) {
	for t.connections.Load() > 0 && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
}

// sync also waits for the multiplexer to catch up: one connection's reply may be
// stuck behind another's data.
func (t *Tunnel) sync(ctx context.Context) error {
	err := t.stream.Sync()
	for err == nil && t.stream.Pending() {
		time.Sleep(20 * time.Millisecond)
		err = cmp.Or(ctx.Err(), t.Err())
	}
	return err
}

// watched is the stream as the multiplexer sees it.
type watched struct{ *Tunnel }

func (w watched) Read(p []byte) (int, error) {
	w.unreadSince.Store(nil)
	n, err := w.stream.Read(p)
	w.unreadSince.Store(new(time.Now()))
	if err != nil {
		w.end(err)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // for any connection that is still open
	}
	return n, err
}

func (w watched) Write(p []byte) (int, error) { return w.stream.Write(p) }
func (w watched) Close() error                { return nil }

// jammed reports whether the receive buffer has been full for a while, with more
// than one connection depending on it.
func (t *Tunnel) jammed() bool {
	since := t.unreadSince.Load()
	return t.mux != nil && since != nil && time.Since(*since) >= stallLimit && t.connections.Load() > 1
}
