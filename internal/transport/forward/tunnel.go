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

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
)

// Agents newer than these behave differently.
const (
	multiplexAfter   = "3.0.196.0"
	noKeepAliveAfter = "3.1.1511.0" // a mismatch ends an idle session within a minute
)

const (
	// receiveBuffer is shared by all connections: the agent's smux cannot slow just one.
	receiveBuffer = 4 << 20
	// singleReceiveBuffer is the least that smux takes with its other defaults.
	singleReceiveBuffer = 64 << 10

	// clogLimit is how long a new connection waits behind the uploads of others. It is
	// about what opening another session costs on a slow day.
	clogLimit = 2 * time.Second

	// controlFrameWait bounds the wait for a read of the session to return. A read that
	// finds only a control frame consumes it and goes on blocking.
	controlFrameWait = 250 * time.Millisecond

	// keepAliveTimeout in effect turns off smux's check. The stream judges liveness, and can resume.
	keepAliveTimeout = 24 * time.Hour
)

// Refusals counts the connections that the agent of one session could not make.
type Refusals struct{ count atomic.Int64 }

// Add is for [datachannel.Config.OnPortRefused].
func (r *Refusals) Add() { r.count.Add(1) }

// Tunnel is one forwarding session.
type Tunnel struct {
	stream *datachannel.Conn
	open   func(context.Context) (io.ReadWriteCloser, error)
	mux    *smux.Session // nil with an old agent

	refusals  *Refusals
	replyWait time.Duration

	life context.Context // its cause is why the session ended
	end  context.CancelCauseFunc

	connections atomic.Int32
	carriedBulk atomic.Bool // some connection has sent more than bulkUpload
	// writeTurn is held during a connection's write, which so knows its offset in the session.
	writeTurn chan struct{}
	// unreadSince is nil while the session is being read.
	unreadSince atomic.Pointer[time.Time]
	// nextRead is closed when a read of the session returns. It is nil while nobody waits for that.
	nextRead atomic.Pointer[chan struct{}]
	reading  sync.WaitGroup
}

// NewTunnel takes a session over. If it fails, it closes the session. A replyWait of 0
// means [relay.DefaultReplyWait].
func NewTunnel(stream *datachannel.Conn, refusals *Refusals, replyWait time.Duration) (*Tunnel, error) {
	return newTunnel(stream, refusals, replyWait, receiveBuffer)
}

// NewSingleTunnel is NewTunnel for a session that will carry one connection. That can hold up no
// other, so it needs much less memory.
func NewSingleTunnel(stream *datachannel.Conn, refusals *Refusals, replyWait time.Duration) (*Tunnel, error) {
	return newTunnel(stream, refusals, replyWait, singleReceiveBuffer)
}

func newTunnel(stream *datachannel.Conn, refusals *Refusals, replyWait time.Duration, buffer int) (*Tunnel, error) {
	t := &Tunnel{stream: stream, refusals: refusals, replyWait: replyWait, writeTurn: make(chan struct{}, 1)}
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
	config.Version = 1
	config.MaxReceiveBuffer = buffer
	config.KeepAliveDisabled = agent.AgentNewerThan(noKeepAliveAfter)
	config.KeepAliveTimeout = keepAliveTimeout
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

// Done is closed when the session has ended. Err then says why, with
// [ErrSessionEnded] for a clean end.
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
	if errors.Is(err, datachannel.ErrIncomplete) {
		return nil // each of its connections reports its own loss
	}
	return err
}

// Clogged reports whether a new connection would be stuck. The agent has one buffer
// for all connections, and takes nothing more once a server that does not read has filled it.
func (t *Tunnel) Clogged() bool {
	if !t.carriedBulk.Load() {
		return false
	}
	synced := make(chan struct{})
	go func() {
		defer close(synced)
		_ = t.stream.Sync() // A failure ends the tunnel by itself.
	}()
	select {
	case <-synced:
		return false
	case <-time.After(clogLimit):
		return true
	}
}

// sync also waits for the multiplexer to catch up: one connection's reply may be
// stuck behind another's data.
func (t *Tunnel) sync(ctx context.Context) error {
	if err := t.stream.Sync(); err != nil {
		return err
	}
	for {
		read := t.afterNextRead()
		if !t.stream.Pending() {
			return nil
		}
		select {
		case <-read:
		case <-time.After(controlFrameWait):
		case <-ctx.Done():
			return ctx.Err()
		case <-t.Done():
			return t.Err()
		}
	}
}

// afterNextRead returns a channel that is closed when a read of the session next returns.
func (t *Tunnel) afterNextRead() <-chan struct{} {
	fresh := make(chan struct{})
	for !t.nextRead.CompareAndSwap(nil, &fresh) {
		if shared := t.nextRead.Load(); shared != nil {
			return *shared
		}
	}
	return fresh
}

// watched is the stream as the multiplexer sees it.
type watched struct{ *Tunnel }

func (w watched) Read(p []byte) (int, error) {
	w.unreadSince.Store(nil)
	n, err := w.stream.Read(p)
	w.unreadSince.Store(new(time.Now()))
	if awaited := w.nextRead.Swap(nil); awaited != nil {
		close(*awaited)
	}
	if err == io.EOF { //nolint:errorlint // A failure that wraps a socket's EOF is no clean end.
		err = ErrSessionEnded // which is a failure for any connection that is still open
	}
	if err != nil {
		w.end(err)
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
