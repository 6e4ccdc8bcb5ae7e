// Package stdio carries a stream over the process's standard input and output.
package stdio

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/halfclose"
	"github.com/ssm-proxy/ssm-proxy/internal/terminal"
)

const (
	// A session has no half-close, so after the end of input only silence can say
	// that the reply is complete.
	replyQuiet = 700 * time.Millisecond

	// partingTime is for the last bytes of an ssh that has already gone.
	partingTime = 250 * time.Millisecond

	pollInterval = 50 * time.Millisecond
	bufferSize   = 32 << 10
)

// Streams are the standard streams, claimed for one relay.
type Streams struct {
	chunks <-chan []byte
	spare  chan []byte
}

// Claim takes over stdin and stdout. The context that it returns ends when the
// process is told to stop, or when both streams have been closed at the far end.
// By then stdout and stderr have been let go of.
func Claim(ctx context.Context) (context.Context, *Streams) {
	ctx, cancel := context.WithCancel(ctx)
	chunks := make(chan []byte, 2)
	s := &Streams{chunks: chunks, spare: make(chan []byte, 4)}
	stop := func() {
		cancel()
		LetGo()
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
		<-signals
		stop()
	}()

	input := TakeInput()
	go func() {
		s.readInput(input, chunks)
		// An ssh that was killed sends no signal.
		for !outputAbandoned() {
			time.Sleep(pollInterval)
		}
		stop()
	}()
	return ctx, s
}

// readInput runs ahead of the relay, to see the end of input while the session is opening.
func (s *Streams) readInput(input io.Reader, chunks chan<- []byte) {
	defer close(chunks)
	for {
		var buffer []byte
		select {
		case buffer = <-s.spare:
		default:
			buffer = make([]byte, bufferSize)
		}
		n, err := input.Read(buffer[:bufferSize])
		if n > 0 && !offer(chunks, buffer[:n]) || err != nil {
			return
		}
	}
}

// offer gives up if the far end goes while the upload is stuck, and so hides the end of input.
func offer(chunks chan<- []byte, chunk []byte) bool {
	for {
		select {
		case chunks <- chunk:
			return true
		case <-time.After(pollInterval):
			if outputAbandoned() {
				return false
			}
		}
	}
}

// LetGo closes stdout and stderr, so that nobody who reads them waits for our exit.
var LetGo = sync.OnceFunc(releaseOutputs)

// Stream is the far side of a relay.
type Stream interface {
	io.Reader
	Sync() error
	SetWriteDeadline(time.Time) error
}

// Relay copies stdin to upload, which leads to stream, and stream to stdout, until
// either side is done. It returns an error only for a fault of the stream.
func (s *Streams) Relay(ctx context.Context, stream Stream, upload io.Writer) error {
	output := &halfclose.Reply{To: os.Stdout}
	downloaded := make(chan error, 1)
	go func() {
		_, err := io.CopyBuffer(output, stream, make([]byte, bufferSize))
		downloaded <- err
	}()
	// A failed upload fails the download too, once all that arrived has been written.
	uploaded, answered := make(chan struct{}), make(chan struct{})
	go func() {
		if s.copyInput(upload) == nil {
			close(uploaded)
			if output.Await(ctx, stream.Sync, replyQuiet) == nil {
				close(answered)
			}
		}
	}()

	select {
	case err := <-downloaded:
		if _, ours := errors.AsType[*fs.PathError](err); ctx.Err() == nil && (!ours || !brokenPipe(err)) {
			return err
		}
		_ = stream.SetWriteDeadline(time.Now())
	case <-ctx.Done():
		_ = stream.SetWriteDeadline(time.Now().Add(partingTime))
		select {
		case <-uploaded:
		case <-time.After(partingTime):
		}
	case <-answered:
	}
	return nil
}

func (s *Streams) copyInput(to io.Writer) error {
	for chunk := range s.chunks {
		if _, err := to.Write(chunk); err != nil {
			return err
		}
		select {
		case s.spare <- chunk:
		default:
		}
	}
	return nil
}

// TakeInput returns stdin, and makes os.Stdin the terminal, or else nothing. The SDK
// hands os.Stdin to a credential_process, which must not eat the stream.
var TakeInput = sync.OnceValue(func() *os.File {
	input := os.Stdin
	if tty, err := terminal.Open(); err == nil {
		_ = tty.Out.Close()
		os.Stdin = tty.In
	} else {
		os.Stdin, _ = os.Open(os.DevNull)
	}
	return input
})
