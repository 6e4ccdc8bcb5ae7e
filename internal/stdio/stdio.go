// Package stdio carries a stream over the process's standard input and output.
package stdio

import (
	"context"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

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
	letGo  func()
}

// Claim takes over stdin and stdout. The context that it returns ends when the
// process is told to stop, or when both streams have been closed at the far end.
// By then stdout and stderr have been let go of.
func Claim(ctx context.Context) (context.Context, *Streams) {
	ctx, cancel := context.WithCancel(ctx)
	chunks := make(chan []byte, 2)
	s := &Streams{chunks: chunks, spare: make(chan []byte, 4), letGo: sync.OnceFunc(releaseOutputs)}
	stop := func() {
		cancel()
		s.letGo()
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

	// The SDK hands os.Stdin to a credential_process, which must not eat the stream.
	input := os.Stdin
	os.Stdin = substituteInput()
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
		if n > 0 {
			chunks <- buffer[:n]
		}
		if err != nil {
			return
		}
	}
}

// LetGo closes stdout and stderr, so that nobody who reads them waits for our exit.
func (s *Streams) LetGo() { s.letGo() }

// Stream is the far side of a relay.
type Stream interface {
	io.Reader
	Sync() error
	SetWriteDeadline(time.Time) error
}

// Relay copies stdin to upload, which leads to stream, and stream to stdout, until
// either side is done. It returns an error only for a fault of the stream.
func (s *Streams) Relay(ctx context.Context, stream Stream, upload io.Writer) error {
	output := &timedWriter{to: os.Stdout}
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
			if awaitSilence(stream, output) == nil {
				close(answered)
			}
		}
	}()

	select {
	case err := <-downloaded:
		if ctx.Err() == nil && !output.abandoned.Load() {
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

// awaitSilence returns once the peer has all of the request and has stopped replying.
func awaitSilence(stream Stream, output *timedWriter) error {
	if err := stream.Sync(); err != nil {
		return err
	}
	for output.touch(); ; {
		if left := replyQuiet - output.idle(); left > 0 {
			time.Sleep(left)
			continue
		}
		if err := stream.Sync(); err != nil {
			return err
		}
		time.Sleep(pollInterval) // for what arrived with the answer to reach the output
		if output.idle() >= replyQuiet {
			return nil
		}
	}
}

// timedWriter knows how long it has had nothing to do.
type timedWriter struct {
	to        io.Writer
	busy      atomic.Bool
	last      atomic.Pointer[time.Time]
	abandoned atomic.Bool // its reader has gone
}

func (w *timedWriter) Write(p []byte) (int, error) {
	w.busy.Store(true)
	n, err := w.to.Write(p)
	w.abandoned.Store(brokenPipe(err))
	w.touch()
	w.busy.Store(false)
	return n, err
}

func (w *timedWriter) touch() { w.last.Store(new(time.Now())) }

func (w *timedWriter) idle() time.Duration {
	if w.busy.Load() {
		return 0
	}
	return time.Since(*w.last.Load())
}

// substituteInput is the terminal, or else nothing.
func substituteInput() *os.File {
	if tty, err := terminal.Open(); err == nil {
		_ = tty.Out.Close()
		return tty.In
	}
	null, _ := os.Open(os.DevNull)
	return null
}
