// Package stdio carries a stream over the process's standard input and output.
package stdio

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

// Streams are the standard streams, claimed for one relay.
type Streams struct {
	// ReplyWait, if set, is an idle timeout: after the end of input, a pause this long ends the reply.
	ReplyWait time.Duration

	input  *readAhead
	output output
}

// SignalError is the cause of a context that a signal has ended.
type SignalError struct{ Signal os.Signal }

func (e *SignalError) Error() string { return "ended by a signal: " + e.Signal.String() }

// Status returns the exit status that a shell gives a program that the signal has killed.
func (e *SignalError) Status() int { return 128 + int(e.Signal.(syscall.Signal)) }

// Claim takes over stdin and stdout. The context that it returns ends when the process is told
// to stop, or when both streams have been closed at the far end; see [Streams.Stopped].
// After a signal, or once ssh has gone, stdout and stderr are closed.
func Claim(ctx context.Context) (context.Context, *Streams) {
	ctx, cancel := context.WithCancelCause(ctx)
	abandoned := watchOutput()
	s := &Streams{input: newReadAhead(abandoned), output: output{to: os.Stdout}}
	stop := func(cause error) {
		cancel(cause)
		CloseOutputs()
	}

	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a failed write is enough
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGABRT} {
		// sftp has its children ignore Ctrl-C, which there cancels only a transfer.
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	go func() {
		select {
		case sig := <-signals:
			stop(&SignalError{sig})
		case <-process.Orphaned():
			stop(nil)
		}
	}()

	input := Input()
	sshEnded := process.SSHEnded()
	go func() {
		s.input.fill(input)
		// An ssh that was killed sends no signal.
		select {
		case <-abandoned:
		case <-sshEnded:
		}
		if s.input.isSSH.Load() {
			stop(nil)
		} else {
			cancel(nil) // Any other caller may have to be told of a cut upload.
		}
	}()
	return ctx, s
}

// CloseOutputs closes stdout and stderr, so that nobody who reads them waits for our exit.
var CloseOutputs = sync.OnceFunc(releaseOutputs)

// OutputClosed reports whether a relay ended because the reader of its output has
// gone, as head does. That is not a failure.
func OutputClosed(err error) bool {
	failure, ok := errors.AsType[*relay.OutputError](err)
	return ok && brokenPipe(failure.Err)
}

// Explain gives a failure of the standard streams its hint. Other errors pass unchanged.
func Explain(err error) error {
	if _, ok := errors.AsType[*relay.InputError](err); ok {
		return &hint.Error{Problem: err.Error(), Hint: "Check the file or pipe that stdin comes from.", Err: err}
	}
	if _, ok := errors.AsType[*relay.OutputError](err); ok {
		fix := "Check that the output goes to a file that can be written, on a disk with room."
		return &hint.Error{Problem: err.Error(), Hint: fix, Err: err}
	}
	return err
}
