package datachannel

import "time"

// lateness tells whether the agent was still behind when a stream ended.
//
// The agent gives up on unacknowledged frames 2 s after its destination closes,
// and a lost tail leaves no gap. The one sign is that the last frames to arrive
// were made long before.
type lateness struct {
	// A frame made at the agent's time made would arrive at our time arrives, were
	// nothing in its way. The two clocks need not agree.
	made, arrives time.Time

	late          bool
	lastArrival   time.Time
	lastDuplicate int64
}

// calibrate takes note of a frame that is known to have come without delay.
func (l *lateness) calibrate(created, now time.Time) { l.made, l.arrives = created, now }

func (l *lateness) delay(created, now time.Time) time.Duration {
	elapsed := now.Sub(l.arrives)
	delay := elapsed - created.Sub(l.made) - elapsed/clockDrift
	if l.made.IsZero() || delay <= 0 {
		l.calibrate(created, now)
		return 0
	}
	return delay
}

func (l *lateness) newFrame(created, now time.Time) {
	l.late = l.delay(created, now) > lateMargin
	l.lastArrival = now
}

// duplicate reports whether the agent lacks a run of acknowledgements, as after an
// outage. It overlooks single ones all the time, and they mean nothing.
func (l *lateness) duplicate(seq int64, created, now time.Time) bool {
	delay := l.delay(created, now)
	inRun := seq == l.lastDuplicate+1 && delay > minResendDelay
	l.lastDuplicate = seq
	l.lastArrival = now
	if inRun && delay > lateMargin {
		l.late = true
	}
	return inRun
}

// mayLackTail is false again after a long silence, since the agent would have used it to resend.
func (l *lateness) mayLackTail(now time.Time) bool {
	return l.late && now.Sub(l.lastArrival) < lateMemory
}
