package stdio

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

const (
	// sshReplyWait can be short, since SSH knows whether it has had all that it needs.
	sshReplyWait = 700 * time.Millisecond

	// drainTimeout is for the last bytes of an ssh that has already gone.
	drainTimeout = 250 * time.Millisecond

	// requestTimeout is for delivering a request whose reply nobody reads any more.
	requestTimeout = 2 * time.Second
	// smallRequest is what a server's socket takes even if the server is not reading. More
	// may wait in the agent's socket, and be lost when the session ends.
	smallRequest = 64 << 10
)

var (
	errReaderLeft = &hint.Error{
		Problem: "the reader of stdout left, so the server may not have got all of the input",
		Hint:    "Read the output to its end, or send it to /dev/null.",
	}
	errInputUnsent = &hint.Error{
		Problem: "the server closed the connection before all of the input was sent",
		Hint:    "Check the server's log.",
	}
)

// Stream is the far side of a relay.
type Stream interface {
	io.ReadWriter
	Sync() error
	SetWriteDeadline(time.Time) error
}

// output is stdout, and notes whether the server is sshd.
type output struct {
	to    io.Writer
	begun atomic.Bool
	isSSH atomic.Bool
}

func (o *output) Write(p []byte) (int, error) {
	if !o.begun.Swap(true) {
		o.isSSH.Store(opensSSH(p))
	}
	return o.to.Write(p)
}

// HasWritten reports whether anything has been relayed to stdout.
func (s *Streams) HasWritten() bool { return s.output.begun.Load() }

func opensSSH(first []byte) bool { return bytes.HasPrefix(first, []byte("SSH-")) }

// Relay copies stdin to stream, and stream to stdout, until either side is done. It returns nil
// only if the server has closed, or if the caller has shown that it wants no more.
func (s *Streams) Relay(ctx context.Context, stream Stream) error {
	copying := relay.Start(relay.End{From: s.input, To: &s.output}, relay.Conn(stream))
	err := s.await(ctx, copying, stream)
	_, signalled := errors.AsType[*SignalError](context.Cause(ctx))
	isSSH := s.input.isSSH.Load()
	switch {
	case !isSSH && !signalled && (ctx.Err() != nil || OutputClosed(err)):
		return s.finishRequest(copying, stream)
	case ctx.Err() != nil:
		_ = stream.SetWriteDeadline(time.Now().Add(drainTimeout))
		awaitInput(copying)
		return s.Stopped(ctx)
	case OutputClosed(err):
		_ = stream.SetWriteDeadline(time.Now())
		return nil
	case err == nil && !isSSH && copying.InputErr() != nil:
		return errInputUnsent
	}
	return Explain(err)
}

// await waits for the reply to end. Silence is an end only for SSH, or if the user has said so.
func (s *Streams) await(ctx context.Context, copying *relay.Relay, stream Stream) error {
	select {
	case <-copying.InputDone(): // By then the input has shown whether it is SSH.
	case <-copying.ReplyDone():
	case <-ctx.Done():
	}
	wait := relay.DefaultReplyWait
	if s.input.isSSH.Load() {
		wait = sshReplyWait
	}
	err := copying.Wait(ctx, relay.ReplyLimit{Wait: cmp.Or(s.ReplyWait, wait), Sync: stream.Sync})
	if _, silent := errors.AsType[*relay.SilenceError](err); !silent {
		return err
	}
	if s.ReplyWait > 0 || s.input.isSSH.Load() || s.output.isSSH.Load() {
		return nil
	}
	return &hint.Error{
		Problem: err.Error(),
		Hint:    "If a pause ends this server's reply, or the server is slower, give a --reply-wait.",
		Flags:   "reply-wait",
		Err:     err,
	}
}

// finishRequest is for a reader that has left, as head does. The reader has chosen to lose
// the reply, but the input must be delivered or the loss reported.
func (s *Streams) finishRequest(copying *relay.Relay, stream Stream) error {
	_ = stream.SetWriteDeadline(time.Now().Add(requestTimeout))
	if s.input.size.Load() == 0 {
		return nil
	}
	awaitInput(copying)
	if s.input.size.Load() > smallRequest || copying.InputErr() != nil {
		return errReaderLeft
	}
	if err := stream.Sync(); err != nil && !errors.Is(err, io.ErrClosedPipe) { // The server has closed.
		return errReaderLeft
	}
	return nil
}

func awaitInput(copying *relay.Relay) {
	select {
	case <-copying.InputDone():
	case <-time.After(drainTimeout):
	}
}

// Stopped says what the end of Claim's context means for work that it cut short. It is nil if ssh
// has left, which ssh announces with SIGHUP, or if the caller has left without sending anything.
func (s *Streams) Stopped(ctx context.Context) error {
	isSSH := s.input.isSSH.Load()
	signal, signalled := errors.AsType[*SignalError](context.Cause(ctx))
	switch {
	case signalled && (!isSSH || signal.Signal != syscall.SIGHUP):
		return signal
	case isSSH || s.input.size.Load() == 0:
		return nil
	}
	return errReaderLeft
}
