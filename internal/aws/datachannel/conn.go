package datachannel

import (
	"context"
	"crypto/cipher"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// Conn is a session's byte stream. It is a [net.Conn] without half-close.
//
// Read returns [io.EOF] only if there is no sign of loss. Any other end is an
// error, which follows all the data that did arrive in order. What is not read in
// time is kept, within the limits given at [ErrUnread], until Close.
type Conn struct {
	config    Config
	clientID  uuid.UUID // the same on every websocket of a session
	agent     Handshake // set by Dial, then constant
	allowance Allowance // likewise; may be nil

	life         context.Context // ends with the stream
	stop         context.CancelFunc
	stopped      chan struct{} // closed once no websocket is left
	writerWakeup chan struct{}
	terminate    func() error // calls Config.Terminate once
	close        func() error

	writeMu sync.Mutex // keeps each Write's bytes together

	mu      sync.Mutex
	changed pace.Cond // on mu; broadcast on any change that someone may wait for
	// mu guards all that follows.
	in            inbox
	unread        []byte // the rest of the frame last taken from in
	ackQueue      ackQueue
	out           outbox
	catchUp       catchUp
	command       commandOutput
	lateness      lateness
	established   bool // the handshake is over
	lastSize      []byte
	pausedAt      time.Time
	returnedAt    time.Time // when a long pause ended, unless the agent has spoken since
	repeatedAt    time.Time // when duplicates last made us repeat acknowledgements
	opening       []byte    // the first bytes written, as far as they tell SSH
	portSession   bool
	forwardsSSH   bool
	agentCipher   cipher.AEAD // nil without encryption
	dataArrived   bool
	pingDue       bool
	agentSilence  int // ticks for which the agent has owed us an answer
	readDeadline  pace.Deadline
	writeDeadline pace.Deadline
	closing       bool // Close has been called
	closedByAWS   bool
	unreadable    error // why no frame from here on can be used
	err           error // why the stream ended
}

var _ net.Conn = (*Conn)(nil)

// Dial opens the websocket of a session and completes the agent's handshake.
// Once it has returned, ctx no longer affects the stream.
func Dial(ctx context.Context, ticket Ticket, config Config) (*Conn, error) {
	c := newConn(config.withDefaults())
	c.allowance = config.Allowance
	c.out.allowance = c.allowance
	c.in.spool.allowance = c.allowance
	ws, err := c.openFirst(ctx, ticket)
	if err != nil {
		c.stop()
		if err := c.terminate(); err != nil {
			c.config.OnLeftOpen(err)
		}
		return nil, err
	}
	go c.run(ws, ticket.URL)

	stopWatching := context.AfterFunc(ctx, func() { c.fail(context.Cause(ctx)) })
	err = c.handshake(ctx)
	c.mu.Lock()
	c.established = err == nil
	c.mu.Unlock()
	if !stopWatching() && err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func newConn(config Config) *Conn {
	c := &Conn{
		config:       config,
		clientID:     uuid.New(),
		stopped:      make(chan struct{}),
		writerWakeup: make(chan struct{}, 1),
		in:           newInbox(newSpool()),
		out:          newOutbox(),
	}
	c.life, c.stop = context.WithCancel(context.Background())
	c.changed.L = &c.mu
	c.terminate = once(c.callTerminate)
	c.close = once(c.shutDown)
	return c
}

// Read reads the bytes that the agent has sent.
func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := 0
	for {
		switch {
		case c.closing:
			return n, net.ErrClosed
		case n == 0 && c.readDeadline.Passed():
			return 0, os.ErrDeadlineExceeded
		case n == len(p):
			return n, nil
		case len(c.unread) > 0:
			copied := copy(p[n:], c.unread)
			n = n + copied
			c.unread = c.unread[copied:]
		case c.in.ready() && (n == 0 || c.in.nextType() == payloadData):
			next, err := c.takeLocked()
			if err != nil {
				return n, err
			}
			if next.payloadType == payloadData {
				c.unread = next.bytes
			} else {
				c.dispatchLocked(next)
			}
		case n > 0:
			return n, nil
		case c.err != nil:
			return 0, c.err
		default:
			c.changed.Wait()
		}
	}
}

// takeLocked removes the next frame from the inbox.
func (c *Conn) takeLocked() (segment, error) {
	if c.unreadable != nil {
		return segment{}, c.unreadable
	}
	next, err := c.in.take()
	if err == nil {
		next, err = c.decryptLocked(next)
	}
	if err != nil {
		err = incomplete(err)
		c.unreadable = err
		c.endLocked(err)
	}
	return next, err
}

// Write queues p, and blocks while the agent is too far behind.
func (c *Conn) Write(p []byte) (int, error) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	n := 0
	for {
		if err := c.writeErrorLocked(); err != nil {
			return n, err
		}
		written := c.out.write(p[n:])
		c.noteOpeningLocked(p[n : n+written])
		n += written
		c.wakeWriter()
		if n == len(p) {
			return n, nil
		}
		c.changed.Wait()
	}
}

// Sync waits until the stream is known to be whole: the agent has acknowledged all that was
// written before, or else a frame sent to ask, and no frame is missing. It waits through a resume,
// up to the write deadline. After it, silence means that the peer has sent nothing, not that
// our connection or the agent's is down. It does not show that the peer has read anything.
func (c *Conn) Sync() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.writeErrorLocked(); err != nil {
		return err
	}
	c.askAgentLocked()
	written := c.out.enqueued
	c.wakeWriter()
	for c.out.settled() < written || c.out.paused || c.in.hasGap() || c.catchUp.behind {
		if err := c.writeErrorLocked(); err != nil {
			return err
		}
		c.changed.Wait()
	}
	return nil
}

// Progress returns two offsets in what is sent: the end of what has been written, and the
// end of the latest data that the agent has acknowledged.
func (c *Conn) Progress() (written, acknowledged int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.enqueued, c.out.ackedThrough
}

// Pending reports whether Read has something to return without waiting.
func (c *Conn) Pending() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.unread) > 0 || c.in.ready()
}

func (c *Conn) writeErrorLocked() error {
	switch {
	case c.closing:
		return net.ErrClosed
	case errors.Is(c.err, io.EOF):
		return io.ErrClosedPipe
	case c.err != nil:
		return c.err
	case c.writeDeadline.Passed():
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *Conn) wakeWriter() {
	select {
	case c.writerWakeup <- struct{}{}:
	default:
	}
}

// LocalAddr returns a placeholder: a stream outlives its sockets.
func (c *Conn) LocalAddr() net.Addr { return addr("client") }

// RemoteAddr returns a placeholder: the agent has no address that we can see.
func (c *Conn) RemoteAddr() net.Addr { return addr("agent") }

type addr string

func (addr) Network() string  { return "ssm" }
func (a addr) String() string { return string(a) + ":0" }

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	return c.changed.SetDeadline(t, &c.readDeadline, &c.writeDeadline)
}

// SetReadDeadline sets the deadline for Read. The stream survives its passing.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.changed.SetDeadline(t, &c.readDeadline) }

// SetWriteDeadline sets the deadline for Write, Sync and the flush in Close.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.changed.SetDeadline(t, &c.writeDeadline) }
