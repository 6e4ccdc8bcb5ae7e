package forward

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// leftoverWait is how long a connection that outlives its client may send nothing. What an
	// exited client wrote is already in the socket, so this only has to outlast a busy machine.
	leftoverWait = 2 * time.Second

	// promptRead is more than a read takes if its data is already in the socket.
	promptRead = 50 * time.Millisecond
)

// clientEnd is the client's side of a relay. It turns the client's failures into the end of its
// input, since what a client sent before it left must still be delivered.
type clientEnd struct {
	conn  io.ReadWriter
	gone  chan struct{} // closed once a read or write has failed
	leave func()

	readingSince atomic.Pointer[time.Time] // nil between reads
	// backlog is the size of the latest run of reads that filled their buffer. Read owns it.
	backlog   int
	lastShort bool
	// cut says that the connection failed while input was waiting, which destroys what the
	// client's socket has not sent yet.
	cut atomic.Bool
}

func newClientEnd(conn io.ReadWriter) *clientEnd {
	c := &clientEnd{conn: conn, gone: make(chan struct{})}
	c.leave = sync.OnceFunc(func() { close(c.gone) })
	return c
}

func (c *clientEnd) Read(p []byte) (int, error) {
	began := time.Now()
	c.readingSince.Store(&began)
	n, err := c.conn.Read(p)
	c.readingSince.Store(nil)
	if time.Since(began) > promptRead || n > 0 && c.lastShort {
		c.backlog = 0
	}
	c.backlog += n
	c.lastShort = n < len(p)
	if err == nil {
		return n, nil
	}
	if err != io.EOF { //nolint:errorlint // A failure that wraps a socket's EOF is no clean end.
		c.leave()
	}
	// A write may have taken the socket's error, so that the read found only an end.
	c.cut.Store(isClosed(c.gone) && c.backlog > bulkUpload)
	return n, io.EOF
}

func (c *clientEnd) Write(p []byte) (int, error) {
	if _, err := c.conn.Write(p); err != nil {
		c.leave()
	}
	return len(p), nil
}

// awaitLeaving returns true once the client has left and all that it sent has been read.
func (c *clientEnd) awaitLeaving(ctx context.Context, exited, inputDone <-chan struct{}) bool {
	select {
	case <-c.gone:
	case <-exited:
	case <-ctx.Done():
		return false
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-inputDone:
			return true
		case <-time.After(leftoverWait):
		}
		// A process that the client left behind may hold the connection open for ever.
		if since := c.readingSince.Load(); since != nil && time.Since(*since) >= leftoverWait {
			return true
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
