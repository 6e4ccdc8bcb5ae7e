package bond

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// A Conn is one end of a bond. It is safe for concurrent use. Read returns io.EOF only if the
// other end ended its input, and all of that has been read.
type Conn struct {
	resumeTimeout time.Duration

	// life ends with the bond, and its cause is why.
	life       context.Context
	endLife    context.CancelCauseFunc
	workers    sync.WaitGroup
	tickWanted chan struct{} // wakes the goroutine that ticks

	mu           sync.Mutex // guards the rest, and is the lock of the links' conditions too
	changed      pace.Cond
	machine      *machine
	links        map[*lane]*link
	pool         *pool         // nil at the daemon
	closeWatcher *closeWatcher // nil at the client, and at a daemon whose bonds outlive their sessions
	// resetText is the text of the reset that each lane is to end with. It may be nil.
	resetText []byte

	readDeadline, writeDeadline pace.Deadline
}

func newConn(window func() int, isClient bool, resumeTimeout time.Duration) *Conn {
	c := &Conn{
		resumeTimeout: resumeTimeout,
		tickWanted:    make(chan struct{}, 1),
		machine:       newMachine(window, isClient, time.Now()),
		links:         map[*lane]*link{},
	}
	c.changed.L = &c.mu
	c.life, c.endLife = context.WithCancelCause(context.Background())
	return c
}

// updateLocked follows every change to the machine, and wakes whoever it concerns.
func (c *Conn) updateLocked() {
	c.machine.schedule(time.Now())
	for l, link := range c.links {
		if l.hasOutput() {
			link.wake.Signal()
		}
	}
	c.changed.Broadcast()
	c.wantTick()
}

// endLocked ends the bond, unless it has ended. Each lane then closes, after saying why if asked to.
func (c *Conn) endLocked(cause error, tellPeer bool) {
	if c.life.Err() != nil {
		return
	}
	c.endLife(cause)
	if tellPeer {
		c.resetText = []byte(cause.Error())
	}
	for _, link := range c.links {
		_ = link.SetWriteDeadline(time.Now().Add(resetTimeout))
		link.wake.Signal()
	}
	c.changed.Broadcast()
}

func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		switch in := &c.machine.in; {
		case errors.Is(context.Cause(c.life), errClosed):
			return 0, net.ErrClosed
		case c.readDeadline.Passed():
			return 0, os.ErrDeadlineExceeded
		case len(in.ready) > 0 || len(p) == 0:
			n := in.read(p)
			c.updateLocked()
			return n, nil
		case in.ended:
			return 0, io.EOF
		case c.life.Err() != nil:
			return 0, &BrokenError{context.Cause(c.life)}
		}
		c.changed.Wait()
	}
}

// A BrokenError is the end of a bond before the end of its stream.
type BrokenError struct{ Cause error }

// Error is all that a BrokenError offers. It does not unwrap, so that a lane's own end, such as
// io.EOF, can never pass for the stream's.
func (e *BrokenError) Error() string { return e.Cause.Error() }

func (c *Conn) Write(p []byte) (n int, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if err := c.writeErrLocked(); err != nil {
			return n, err
		}
		if c.machine.out.ending {
			return n, net.ErrClosed
		}
		taken := c.machine.out.write(p[n:])
		n += taken
		if taken > 0 {
			c.updateLocked()
		}
		if n == len(p) {
			return n, nil
		}
		if taken == 0 {
			c.changed.Wait()
		}
	}
}

func (c *Conn) writeErrLocked() error {
	switch cause := context.Cause(c.life); {
	case errors.Is(cause, errClosed):
		return net.ErrClosed
	case cause != nil:
		return &BrokenError{cause}
	case c.writeDeadline.Passed():
		return os.ErrDeadlineExceeded
	}
	return nil
}

// CloseWrite ends our input. The other end can go on sending.
func (c *Conn) CloseWrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machine.out.ending = true
	c.updateLocked()
	return nil
}

// Sync waits until the other end has all that was written.
func (c *Conn) Sync() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.machine.out.isDelivered() {
		if err := c.writeErrLocked(); err != nil {
			return err
		}
		c.changed.Wait()
	}
	return nil
}

var (
	// errClosed means that this end closed. It is not net.ErrClosed, which the failure of a lane may wrap.
	errClosed      = errors.New("the connection was closed")
	errUndelivered = errors.New("the bond ended before all that was written had been delivered")
)

// Close first delivers what was written, for as long as that makes progress and the write deadline
// allows. It returns once every lane is closed.
func (c *Conn) Close() error {
	c.mu.Lock()
	c.lingerLocked()
	isDelivered := c.machine.out.isDelivered()
	c.mu.Unlock()

	c.abort(errClosed)
	if !isDelivered {
		return &BrokenError{errUndelivered}
	}
	return nil
}

// lingerLocked waits for what was written to be delivered, and gives up after closeLinger without progress.
func (c *Conn) lingerLocked() {
	out := &c.machine.out
	var giveUp pace.Deadline
	defer giveUp.Clear()
	giveUp.Set(time.Now().Add(closeLinger), c.changed.Wake)
	for !out.isDelivered() && c.writeErrLocked() == nil && !giveUp.Passed() {
		before := out.delivered
		c.changed.Wait()
		if out.delivered != before {
			giveUp.Set(time.Now().Add(closeLinger), c.changed.Wake)
		}
	}
}

// Abort ends the bond without waiting to deliver anything.
func (c *Conn) Abort() { c.abort(errClosed) }

func (c *Conn) abort(cause error) {
	c.mu.Lock()
	c.endLocked(cause, true)
	c.readDeadline.Clear()
	c.writeDeadline.Clear()
	c.mu.Unlock()
	c.workers.Wait()
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(at time.Time) error {
	return c.changed.SetDeadline(at, &c.readDeadline, &c.writeDeadline)
}

// SetReadDeadline is as in [net.Conn].
func (c *Conn) SetReadDeadline(at time.Time) error { return c.changed.SetDeadline(at, &c.readDeadline) }

// SetWriteDeadline is as in [net.Conn], and bounds Sync and Close too.
func (c *Conn) SetWriteDeadline(at time.Time) error {
	return c.changed.SetDeadline(at, &c.writeDeadline)
}
