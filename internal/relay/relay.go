// Package relay copies both ways between a client and a server, and says exactly how
// that ended. What an end means to the client, such as an exit status or a reset, is
// left to the caller.
package relay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// InputError is a failure to read from the client.
type InputError struct{ Err error }

func (e *InputError) Error() string { return "cannot read the input: " + e.Err.Error() }

// Unwrap returns the cause.
func (e *InputError) Unwrap() error { return e.Err }

// OutputError is a failure to write to the client.
type OutputError struct{ Err error }

func (e *OutputError) Error() string { return "cannot write the output: " + e.Err.Error() }

// Unwrap returns the cause.
func (e *OutputError) Unwrap() error { return e.Err }

// SilenceError reports a server that stopped sending without closing. Nothing can
// tell whether its reply was complete.
type SilenceError struct{ Wait time.Duration }

func (e *SilenceError) Error() string {
	return fmt.Sprintf("the input had ended and the reply paused for %v, so it may be incomplete", e.Wait)
}

// End is one side of a relay.
type End struct {
	From io.WriterTo // see [Source]
	To   io.Writer
}

// Conn returns the side of a relay that reads and writes conn.
func Conn(conn io.ReadWriter) End { return End{From: Source(conn), To: conn} }

// Relay is a running two-way copy. It closes neither side. Its goroutines end when
// their reads and writes do, so the caller closes both sides once it is done.
type Relay struct {
	output *output

	inputDone chan struct{}
	inputErr  error // set before inputDone is closed
	replyDone chan struct{}
	replyErr  error // set before replyDone is closed
}

// Start begins to copy in both directions.
func Start(client, server End) *Relay {
	r := &Relay{output: &output{to: client.To}, inputDone: make(chan struct{}), replyDone: make(chan struct{})}
	go func() {
		defer close(r.inputDone)
		readErr, writeErr := transfer(server.To, client.From)
		r.inputErr = writeErr
		if readErr != nil {
			r.inputErr = &InputError{readErr}
		}
	}()
	go func() {
		defer close(r.replyDone)
		readErr, writeErr := transfer(r.output, server.From)
		r.replyErr = readErr
		if writeErr != nil {
			r.replyErr = &OutputError{writeErr}
		}
	}()
	return r
}

// InputDone is closed when the copy from the client has ended, for any reason.
func (r *Relay) InputDone() <-chan struct{} { return r.inputDone }

// ReplyDone is closed when the copy from the server has ended, for any reason.
func (r *Relay) ReplyDone() <-chan struct{} { return r.replyDone }

// OutputBlocked returns how long the current write to the client has taken, if there is one.
func (r *Relay) OutputBlocked() time.Duration { return r.output.blocked() }

// Wait returns nil only once the server has ended its reply and all of it has been
// written. Otherwise it returns an [*InputError], an [*OutputError], a [*SilenceError],
// the error from reading the server, or the cause of ctx.
//
// A server that stops taking input does not end the wait. Its reply ends soon after,
// and says why once all that did arrive has been written.
func (r *Relay) Wait(ctx context.Context, limit ReplyLimit) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		if err := r.watchInput(ctx, limit); err != nil {
			stop(err)
		}
	}()
	select {
	case <-r.replyDone:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if r.replyErr != nil {
		return r.replyErr
	}
	return r.inputFailure()
}

// watchInput returns an error if the end of the input is a reason to stop waiting.
func (r *Relay) watchInput(ctx context.Context, limit ReplyLimit) error {
	select {
	case <-r.inputDone:
	case <-ctx.Done():
		return nil
	}
	if r.inputErr != nil {
		return r.inputFailure()
	}
	if limit.Wait > 0 && r.output.awaitSilence(ctx, limit) {
		return &SilenceError{limit.Wait}
	}
	return nil
}

// InputErr returns why the copy from the client failed, if it has: an [*InputError], or the
// error from writing to the server.
func (r *Relay) InputErr() error {
	select {
	case <-r.inputDone:
		return r.inputErr
	default:
		return nil
	}
}

// inputFailure returns the error from reading the client, if there has been one.
func (r *Relay) inputFailure() error {
	if failure, ok := errors.AsType[*InputError](r.InputErr()); ok {
		return failure
	}
	return nil
}
