package pace

import (
	"sync"
	"time"
)

// farthestDeadline keeps a deadline within the range of the monotonic clock.
const farthestDeadline = 100 * 365 * 24 * time.Hour

// A Deadline wakes the waiters of a [Cond] when it passes. The Cond's lock guards it. Its zero value never passes.
type Deadline struct {
	at    time.Time
	timer *time.Timer
}

// Set replaces the deadline, and calls wake when it passes. The zero time clears it.
func (d *Deadline) Set(at time.Time, wake func()) {
	d.Clear()
	if !at.IsZero() {
		// Rebase on the monotonic clock, which the timer follows.
		left := min(max(time.Until(at), 0), farthestDeadline)
		d.at = time.Now().Add(left)
		d.timer = time.AfterFunc(left, wake)
	}
}

// Clear removes the deadline, and stops its timer.
func (d *Deadline) Clear() {
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = Deadline{}
}

// Passed reports whether there is a deadline, and it has passed.
func (d *Deadline) Passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

// A Cond is a [sync.Cond] whose waiters can have deadlines.
type Cond struct{ sync.Cond }

// Wake takes the lock and broadcasts. It is what a [Deadline] calls.
func (c *Cond) Wake() {
	c.L.Lock()
	defer c.L.Unlock()
	c.Broadcast()
}

// SetDeadline takes the lock and sets the deadlines. Its error, always nil, is the one that [net.Conn] asks for.
func (c *Cond) SetDeadline(at time.Time, deadlines ...*Deadline) error {
	c.L.Lock()
	defer c.L.Unlock()
	for _, deadline := range deadlines {
		deadline.Set(at, c.Wake)
	}
	return nil
}
