// Package memnet is an in-memory network that behaves like TCP: bounded
// buffers, deadlines, half-close and reset. It blocks only in ways that
// testing/synctest counts as durable, so it runs on fake time.
package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// DefaultBuffer is how many unread bytes each direction holds.
const DefaultBuffer = 64 << 10

// Conn is one end of a connection.
type Conn struct {
	// mu and changed are shared with the peer, and guard both ends.
	mu      *sync.Mutex
	changed *sync.Cond
	peer    *Conn
	limit   int

	unread        bytes.Buffer
	writing       bool // Keeps concurrent writes from interleaving.
	closed        bool
	writeClosed   bool
	reset         bool
	readDeadline  deadline
	writeDeadline deadline
}

// Pipe returns the two ends of a connection with the default buffers.
func Pipe() (*Conn, *Conn) { return PipeSize(DefaultBuffer) }

// PipeSize is Pipe with room for size unread bytes in each direction.
func PipeSize(size int) (*Conn, *Conn) {
	mu := new(sync.Mutex)
	a := &Conn{mu: mu, changed: sync.NewCond(mu), limit: size}
	b := &Conn{mu: mu, changed: a.changed, limit: size, peer: a}
	a.peer = b
	return a, b
}

// Read implements net.Conn.
func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		switch {
		case c.closed:
			return 0, opError("read", net.ErrClosed)
		case c.readDeadline.passed():
			return 0, opError("read", os.ErrDeadlineExceeded)
		case c.reset:
			return 0, opError("read", syscall.ECONNRESET)
		case c.unread.Len() > 0 || len(p) == 0:
			c.changed.Broadcast()
			return c.unread.Read(p)
		case c.peer.writeClosed:
			return 0, io.EOF
		}
		c.changed.Wait()
	}
}

// Write implements net.Conn. It blocks while the peer's buffer is full.
func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.writing {
		c.changed.Wait()
	}
	c.writing = true
	defer func() {
		c.writing = false
		c.changed.Broadcast()
	}()

	for written := 0; ; c.changed.Wait() {
		switch {
		case c.closed:
			return written, opError("write", net.ErrClosed)
		case c.writeDeadline.passed():
			return written, opError("write", os.ErrDeadlineExceeded)
		case c.reset:
			return written, opError("write", syscall.ECONNRESET)
		case c.writeClosed || c.peer.closed:
			return written, opError("write", syscall.EPIPE)
		}
		n := min(len(p)-written, c.limit-c.peer.unread.Len())
		c.peer.unread.Write(p[written : written+n])
		written += n
		if written == len(p) {
			return written, nil
		}
		if n > 0 {
			c.changed.Broadcast()
		}
	}
}

// Close implements net.Conn. The peer can still read what was written.
func (c *Conn) Close() error {
	return c.update(c.shut)
}

// CloseWrite gives the peer end of file, and leaves this end readable.
func (c *Conn) CloseWrite() error {
	return c.update(func() { c.writeClosed = true })
}

// Reset closes the connection as a TCP reset does: the peer loses what it has
// not read, and gets ECONNRESET.
func (c *Conn) Reset() error {
	return c.update(func() {
		c.shut()
		c.peer.reset = true
	})
}

func (c *Conn) shut() {
	c.closed, c.writeClosed = true, true
	c.unread = bytes.Buffer{}
	c.readDeadline.set(time.Time{}, nil)
	c.writeDeadline.set(time.Time{}, nil)
}

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return c.update(func() {
		c.readDeadline.set(t, c.wake)
		c.writeDeadline.set(t, c.wake)
	})
}

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error {
	return c.update(func() { c.readDeadline.set(t, c.wake) })
}

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	return c.update(func() { c.writeDeadline.set(t, c.wake) })
}

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return addr{} }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return addr{} }

func (c *Conn) update(change func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return opError("set", net.ErrClosed)
	}
	change()
	c.changed.Broadcast()
	return nil
}

func (c *Conn) wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed.Broadcast()
}

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) set(at time.Time, wake func()) {
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{at: at}
	if !at.IsZero() && !d.passed() {
		d.timer = time.AfterFunc(time.Until(at), wake)
	}
}

func (d *deadline) passed() bool {
	return !d.at.IsZero() && !time.Now().Before(d.at)
}

type addr struct{}

func (addr) Network() string { return "memnet" }
func (addr) String() string  { return "memnet" }

func opError(op string, err error) error {
	return &net.OpError{Op: op, Net: "memnet", Err: err}
}
