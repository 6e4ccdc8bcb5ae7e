package bond

import (
	"fmt"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

func (c *Conn) stir() {
	select {
	case c.stirred <- struct{}{}:
	default:
	}
}

// keepTime ticks while there is anything to watch.
func (c *Conn) keepTime() {
	var expiry pace.Deadline
	defer expiry.Clear()
	for {
		select {
		case <-c.stirred:
		case <-c.life.Done():
			return
		}
		select {
		case <-time.After(tick):
		case <-c.life.Done():
			return
		}
		expiry.Set(c.tick(), c.stir)
	}
}

// tick leaves the bond stirred if it needs another. It returns when the bond will end for want of
// a lane, or zero.
func (c *Conn) tick() (expiry time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.machine.tick(now)
	if c.keeper != nil {
		c.keeper.tickLocked(now)
	} else {
		c.dropStalledLocked(now)
	}
	c.updateLocked()
	if !c.machine.needsTicks() && (c.keeper == nil || !c.keeper.needsTicksLocked()) {
		select {
		case <-c.stirred:
		default:
		}
	}

	if c.machine.cutOff.IsZero() {
		return time.Time{}
	}
	expiry = c.machine.cutOff.Add(c.resumeTimeout)
	if w := c.warden; w != nil && !w.orphaned.IsZero() && w.orphaned.Add(orphanLife).Before(expiry) {
		expiry = w.orphaned.Add(orphanLife)
	}
	if !now.Before(expiry) {
		c.endLocked(c.errExpiredLocked(), true)
	}
	return expiry
}

func (c *Conn) errExpiredLocked() error {
	err := fmt.Errorf("the bond had no working session for %v", c.resumeTimeout)
	if c.keeper == nil || c.keeper.lastErr == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, c.keeper.lastErr)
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
