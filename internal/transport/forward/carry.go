package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xtaci/smux"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

const (
	// stallLimit is how long one reader may hold up the other connections.
	stallLimit = 5 * time.Second
	// stallCheck is how often a reader that has stalled is checked for holding up others.
	stallCheck = time.Second

	// deliveryLimit is how long a server may take to read what a departed client sent. Nothing
	// shows its progress, and at 14 kB/s the agent's buffer takes this long to drain.
	deliveryLimit = 5 * time.Minute

	// StopGrace is how long a forward that is told to stop leaves its connections to deliver.
	StopGrace = 2 * time.Second
)

// ErrStalled reports a connection that was reset for the sake of the others.
var ErrStalled = &hint.Error{
	Problem: fmt.Sprintf("its reader stopped for %v with %d MiB waiting, which held up the other connections",
		stallLimit, receiveBuffer>>20),
	Hint: "Give a program that reads slowly a forward of its own.",
}

// ErrClogged reports a session in which the agent has stopped taking data.
var ErrClogged = &hint.Error{
	Problem: "the agent is not keeping up with what the session's connections send",
	Hint:    "Check whether the server has stopped reading one of them, which holds up the rest.",
}

// ErrSessionEnded reports a connection that was open when its session ended.
var ErrSessionEnded = &hint.Error{Problem: "the session ended", Hint: "Connect again."}

// ErrUndelivered is wrapped by a failure that the client may not see, since it may have sent all
// that it had and left.
var ErrUndelivered = errors.New("what the client sent may not have reached the server")

// ErrLostUpload is the result of a forward in which a connection failed with [ErrUndelivered].
var ErrLostUpload = &hint.Error{
	Problem: "a connection ended before all that its client sent had been delivered",
	Hint:    "Check whether the server got all of it.",
}

// An expectedError is worth a warning, but is no failure.
type expectedError struct{ error }

func (e expectedError) Unwrap() error { return e.error }

var (
	errClientLeft = errors.New("the client has left")
	errClientCut  = &hint.Error{
		Problem: "the client's connection was reset in mid-upload",
		Hint:    "Let the upload finish, and have the client read what the server sends before it closes.",
	}
)

// Carry relays one connection until it is over, and closes it. Unless the server closed it, it is
// reset, so that a cut reply cannot pass for whole. The result is nil if the client left of its own
// accord, or ctx ended, and all that the client sent was delivered. Only closing the tunnel cuts that
// delivery short.
func (t *Tunnel) Carry(ctx context.Context, local Local) error {
	return t.carry(ctx, Connection{Local: local, Tally: &Tally{}, watch: &watch{}}, nil)
}

// carry is Carry for a client that may exit, after which clientExited is closed.
func (t *Tunnel) carry(ctx context.Context, c Connection, clientExited <-chan struct{}) error {
	local := c.Local
	t.connections.Add(1)
	defer t.connections.Add(-1)
	server, err := t.connect(ctx)
	if err != nil {
		reset(local)
		return err
	}
	client := newClientEnd(metered{c})
	copying := relay.Start(relay.Conn(client), relay.Conn(server))

	err = t.await(ctx, copying, client, server, clientExited)
	if err == nil && !client.cut.Load() {
		server.release()
		closeCleanly(ctx, local, copying.InputDone())
		return nil
	}
	defer server.release()
	left := errors.Is(err, errClientLeft)
	inputEnded := left || isClosed(copying.InputDone())
	unseen := inputEnded && server.sent.Load() > 0 || server.holdsInput()
	_, silent := errors.AsType[*relay.SilenceError](err)
	var cutReply error
	if silent && !peerClosed(local) {
		cutReply = err
	}
	reset(local)

	if left || silent || ctx.Err() != nil {
		err = server.deliver(copying, deliveryLimit)
	}
	switch {
	case err == nil && (client.cut.Load() || unseen && !inputEnded && isClosed(client.gone)):
		// In the second case the reset was ours, and dropped the input that we had not read yet.
		return fmt.Errorf("%w: %w", ErrUndelivered, errClientCut)
	case err != nil && unseen:
		return fmt.Errorf("%w: %w", ErrUndelivered, t.explain(err))
	case err != nil && ctx.Err() == nil:
		return t.explain(err)
	}
	if cutReply != nil && t.replyWait != 0 {
		return expectedError{cutReply} // A user who sets the reply wait says that such a pause is the end.
	}
	return cutReply
}

// await waits for a relay, but not for one whose client has left, or that holds up the other connections.
func (t *Tunnel) await(
	ctx context.Context, copying *relay.Relay, client *clientEnd, server *serverEnd, clientExited <-chan struct{},
) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	go func() {
		if client.awaitLeaving(ctx, clientExited, copying.InputDone()) {
			abort(errClientLeft)
		}
	}()
	go func() {
		// Sleep until the earliest time at which a write can have stalled.
		for pace.Sleep(ctx, max(stallLimit-copying.OutputBlocked(), stallCheck)) == nil {
			if copying.OutputBlocked() >= stallLimit && (t.jammed() || t.Err() != nil) {
				abort(ErrStalled)
			}
		}
	}()
	return server.awaitClose(ctx, copying, relay.ReplyLimit{
		Wait: cmp.Or(t.replyWait, relay.DefaultReplyWait),
		Sync: func() error { return t.sync(ctx) },
	})
}

// explain prefers the reason for the session's end to its effect on one connection.
func (t *Tunnel) explain(err error) error {
	if errors.Is(err, smux.ErrTimeout) {
		err = ErrClogged
	}
	return cmp.Or(t.Err(), err)
}
