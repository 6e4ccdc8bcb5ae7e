package bond

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A Link is the connection under a lane. Its Close must end a Read, and its deadline a Write.
type Link interface {
	io.ReadWriteCloser
	SetWriteDeadline(time.Time) error
}

// A link has one goroutine that reads it, and one that writes and closes it.
type link struct {
	Link
	name    secret // from its greeting
	decoder decoder
	encoder encoder
	// first is written before anything else. It may be empty.
	first []byte
	// onClose may be nil.
	onClose func()

	wake    sync.Cond // of the writer
	dropped bool
	// reports are the closed frames that wait to be written.
	reports []frame
}

func (c *Conn) attachLocked(link *link) {
	link.wake.L = &c.mu
	l := c.machine.attach(time.Now())
	c.links[l] = link
	if c.closeWatcher != nil {
		c.closeWatcher.orphaned = time.Time{}
	}
	c.workers.Go(func() { c.readLane(l, link) })
	c.workers.Go(func() { c.writeLane(l, link) })
	c.updateLocked()
}

// dropLocked gives a lane's chunks to the others, and has its writer close it.
func (c *Conn) dropLocked(l *lane) {
	link := c.links[l]
	delete(c.links, l)
	link.dropped = true
	_ = link.SetWriteDeadline(time.Now())
	link.wake.Signal()
	c.machine.detach(l)
	c.updateLocked()
}

// lose drops a lane that has failed, unless this end closed it.
func (c *Conn) lose(l *lane, link *link, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if link.dropped || c.life.Err() != nil {
		return
	}
	if c.pool != nil {
		c.pool.lostLocked(l, link, cause)
	}
	if c.closeWatcher != nil {
		c.closeWatcher.lostLocked(l, link, cause)
	}
	c.dropLocked(l)
}

func (c *Conn) readLane(l *lane, link *link) {
	for {
		f, err := link.decoder.next()
		if err != nil {
			c.lose(l, link, err)
			return
		}
		c.handle(l, link, f)
	}
}

func (c *Conn) handle(l *lane, link *link, f frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case link.dropped || c.life.Err() != nil:
	case f.kind == kindClosed && c.pool == nil:
		if c.closeWatcher != nil {
			c.closeWatcher.reportedLocked(f.secret)
		}
	case f.kind == kindReset && c.pool != nil && c.pool.closedErr != nil &&
		string(f.data) == ErrSessionClosed.Error():
		c.endLocked(c.pool.closedErr, false) // It has AWS's reason.
	case f.kind == kindReset:
		c.endLocked(fmt.Errorf("the other end of the bond says: %.200s", safetext.Printable(string(f.data))), false)
	default:
		if err := c.machine.receive(l, f, time.Now()); err != nil {
			c.endLocked(err, true)
		}
		c.updateLocked()
	}
}

// writeLane leaves a failure to the reader, which may yet have the other end's reset to read.
// If the link is broken in our direction alone, the lane stalls.
func (c *Conn) writeLane(l *lane, link *link) {
	if link.onClose != nil {
		defer link.onClose()
	}
	defer func() { _ = link.Close() }()
	batch := link.first
	for isLast := false; !isLast; batch = batch[:0] {
		var frames []frame
		frames, isLast = c.awaitOutput(l, link, true)
		for _, f := range frames {
			batch = link.encoder.append(batch, f)
		}
		if len(batch) == 0 {
			continue
		}
		if _, err := link.Write(batch); err != nil && !isLast {
			c.awaitOutput(l, link, false)
			return
		}
	}
}

// awaitOutput returns a lane's next frames, or unless they are wanted only waits for the lane's end.
func (c *Conn) awaitOutput(l *lane, link *link, isWanted bool) (frames []frame, isLast bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		switch {
		case link.dropped:
			return nil, true
		case c.life.Err() != nil && c.resetText == nil:
			return nil, true
		case c.life.Err() != nil:
			// The last acknowledgement tells the other end that its data has arrived.
			return []frame{c.machine.acknowledgement(l), {kind: kindReset, data: c.resetText}}, true
		case isWanted && len(link.reports) > 0:
			frames, link.reports = link.reports, nil
			return frames, false
		case isWanted && l.hasOutput():
			return c.machine.output(l, time.Now()), false
		}
		link.wake.Wait()
	}
}
