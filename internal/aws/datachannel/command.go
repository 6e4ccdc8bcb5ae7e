package datachannel

import "time"

// commandOutput tells whether the agent may have stopped reading the output of a
// non-interactive command. It does so for good at a pause, and still sends the exit code.
// The service may also pause it, unannounced, while our websocket is down.
type commandOutput struct {
	interruptedAt time.Time // zero unless the output is in doubt
}

// interrupted is called when a pause or an outage ends.
func (c *commandOutput) interrupted(now time.Time) { c.interruptedAt = now.Round(0) }

// outputArrived takes the frame's creation time, by our clock.
func (c *commandOutput) outputArrived(created time.Time) {
	if created.Sub(c.interruptedAt) > readingMargin {
		c.interruptedAt = time.Time{}
	}
}

func (c *commandOutput) inDoubt() bool { return !c.interruptedAt.IsZero() }
