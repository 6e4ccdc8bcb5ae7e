package datachannel

import "time"

// catchUp tells whether the end of the stream can be trusted after a resume.
//
// Frames lost while we were away come back at ten a second, and the agent gives
// up on them 2 s after its destination closes. A lost tail leaves no gap to see.
// We have caught up once a frame made after the resume arrives, because anything
// missing before it is then a gap, or once the agent has nothing to resend.
type catchUp struct {
	// leastLag maps the agent's clock to ours. Both are wall clocks, which unlike
	// the monotonic one go on while the machine sleeps.
	leastLag time.Duration
	lagKnown bool

	resumedAt  time.Time
	behind     bool
	quietTicks int
}

func (c *catchUp) resumed(now time.Time) {
	c.resumedAt = now.Round(0)
	c.behind = true
	c.quietTicks = 0
}

func (c *catchUp) frameArrived(created, now time.Time) {
	if lag := now.Sub(created); !c.lagKnown || lag < c.leastLag {
		c.leastLag = lag
		c.lagKnown = true
	}
	c.quietTicks = 0
	if created.Add(c.leastLag).After(c.resumedAt) {
		c.behind = false
	}
}

func (c *catchUp) tick() {
	c.quietTicks++
	if c.quietTicks >= settleTicks {
		c.behind = false
	}
}

func (c *catchUp) mayLackTail(now time.Time) bool {
	return c.behind || now.Sub(c.resumedAt) < settleTicks*tick
}
