package bond

import (
	"fmt"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

func (c *Conn) wantTick() {
	select {
	case c.tickWanted <- struct{}{}:
	default:
	}
}

// keepTime ticks while there is anything to watch.
func (c *Conn) keepTime() {
	var expiry pace.Deadline
	defer expiry.Clear()
	for {
		select {
		case <-c.tickWanted:
		case <-c.life.Done():
			return
		}
		select {
		case <-time.After(tick):
		case <-c.life.Done():
			return
		}
		expiry.Set(c.tick(), c.wantTick)
	}
}

// tick asks for another tick if one is needed. It returns when the bond will end for lack of
// a lane, or zero.
func (c *Conn) tick() (expiry time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.machine.tick(now)
	if c.pool != nil {
		c.pool.tickLocked(now)
	} else {
		c.dropStalledLocked(now)
	}
	c.updateLocked()
	if !c.machine.needsTicks() && (c.pool == nil || !c.pool.needsTicksLocked()) {
		select {
		case <-c.tickWanted:
		default:
		}
	}

	if c.machine.cutOff.IsZero() {
		return time.Time{}
	}
	expiry = c.machine.cutOff.Add(c.resumeTimeout)
	if w := c.closeWatcher; w != nil && !w.orphaned.IsZero() && w.orphaned.Add(orphanLife).Before(expiry) {
		expiry = w.orphaned.Add(orphanLife)
	}
	if !now.Before(expiry) {
		c.endLocked(c.errExpiredLocked(), true)
	}
	return expiry
}

func (c *Conn) errExpiredLocked() error {
	err := fmt.Errorf("the bond had no working session for %v", c.resumeTimeout)
	if c.pool == nil || c.pool.lastErr == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, c.pool.lastErr)
}

// dropStalledLocked is for the daemon. A client that has had nothing on a lane cannot know that it
// has stalled, but sees it close.
func (c *Conn) dropStalledLocked(now time.Time) {
	for _, l := range slices.Clone(c.machine.lanes) {
		if l.isStalled() && now.Sub(l.stalled) >= stalledLife {
			c.dropLocked(l)
		}
	}
}
