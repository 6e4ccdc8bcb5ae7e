package forward

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
)

// strayTime lets the end of one connection's reply arrive before an old agent gets the next.
const strayTime = 300 * time.Millisecond

// unmultiplexed lends a session with an old agent to one connection at a time. The
// session's data is written to it.
type unmultiplexed struct {
	stream *datachannel.Conn
	// turn holds the next connection's reader, except while one is in progress.
	turn chan *io.PipeReader

	mu      sync.Mutex
	current *io.PipeWriter
}

func newUnmultiplexed(stream *datachannel.Conn) *unmultiplexed {
	u := &unmultiplexed{stream: stream, turn: make(chan *io.PipeReader, 1)}
	// The agent has dialled already, and its greeting waits for the first connection.
	u.offerTurn()
	return u
}

func (u *unmultiplexed) offerTurn() {
	reader, writer := io.Pipe()
	u.mu.Lock()
	u.current = writer
	u.mu.Unlock()
	u.turn <- reader
}

func (u *unmultiplexed) writer() *io.PipeWriter {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.current
}

// Write drops what comes for a connection that has closed.
func (u *unmultiplexed) Write(p []byte) (int, error) {
	_, _ = u.writer().Write(p)
	return len(p), nil
}

// fail ends the connection in progress, if there is one.
func (u *unmultiplexed) fail() { _ = u.writer().CloseWithError(io.ErrUnexpectedEOF) }

func (u *unmultiplexed) open(ctx, life context.Context) (io.ReadWriteCloser, error) {
	select {
	case reader := <-u.turn:
		return &lease{PipeReader: reader, owner: u, life: life}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-life.Done():
		return nil, context.Cause(life)
	}
}

type lease struct {
	*io.PipeReader
	owner *unmultiplexed
	life  context.Context

	mu       sync.Mutex // keeps a late write from opening another connection
	returned bool
}

func (l *lease) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.returned {
		return 0, io.ErrClosedPipe
	}
	return l.owner.stream.Write(p)
}

func (l *lease) Close() error {
	_ = l.PipeReader.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.returned {
		return nil
	}
	l.returned = true
	if err := errors.Join(l.owner.stream.Disconnect(), l.owner.stream.Sync()); err != nil {
		return err
	}
	select {
	case <-time.After(strayTime):
		l.owner.offerTurn()
		if l.life.Err() != nil {
			l.owner.fail()
		}
	case <-l.life.Done():
	}
	return nil
}
