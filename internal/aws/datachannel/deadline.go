package datachannel

import "time"

// deadline is a time that wakes the waiters of a [sync.Cond] when it passes.
type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) set(at time.Time, wake func()) {
	d.clear()
	if !at.IsZero() {
		// Rebase on the monotonic clock, which the timer follows.
		left := min(max(time.Until(at), 0), farthestDeadline)
		d.at = time.Now().Add(left)
		d.timer = time.AfterFunc(left, wake)
	}
}

func (d *deadline) clear() {
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{}
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }
