package datachannel

import (
	"cmp"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"
)

// probe finds out whether the service takes frames above baseFrameSize.
//
// Data cannot be used for that: once sent, a frame can never be split again. An
// inert frame can be replaced by a small one under the same sequence number,
// whether or not the first arrived.
type probe struct {
	size     int        // to be tried; 0 when there is nothing left to try
	frame    *sentFrame // while it is unanswered
	deadline time.Time  // set once all earlier frames are acknowledged
	retryAt  time.Time  // set once it has been refused

	refused, accepted bool // news that has not been reported yet
}

// sshOpening starts every SSH connection.
const sshOpening = "SSH-"

// noteOpeningLocked looks for SSH in what is written.
func (c *Conn) noteOpeningLocked(p []byte) {
	missing := len(sshOpening) - len(c.opening)
	if missing == 0 {
		return
	}
	c.opening = append(c.opening, p[:min(missing, len(p))]...)
	if string(c.opening) == sshOpening {
		c.allowSpeedLocked()
	}
}

// allowSpeedLocked lets a port session go faster than the official plugin.
func (c *Conn) allowSpeedLocked() {
	if c.portSession {
		c.out.probe.size = cmp.Or(c.config.FrameSize, maxFrameSize)
		c.out.pacer.interval = frameInterval
		c.out.pacer.burst = frameBurst
	}
}

func (o *outbox) wantsProbe(now time.Time) bool {
	head := o.queue[0]
	// Delivered data shows that the agent no longer drops what comes too early.
	return o.probe.size > baseFrameSize && o.probe.frame == nil && !o.paused && o.delivered > 0 &&
		!now.Before(o.probe.retryAt) && head.payloadType == payloadData && len(head.bytes) >= maxFrameSize
}

func (o *outbox) startProbe(f *sentFrame) {
	f.payloadType = payloadSize
	f.payload = inertPayload(o.probe.size)
	o.probe.frame = f
}

func (o *outbox) acceptProbe() {
	o.pacer.maxSize = o.probe.size
	o.probe = probe{accepted: true}
}

// expireProbe gives up on a probe that is overdue, or says when it will be.
func (o *outbox) expireProbe(now time.Time) time.Time {
	if o.probe.frame == nil || o.paused || o.flight[0] != o.probe.frame {
		return time.Time{}
	}
	if o.probe.deadline.IsZero() {
		o.probe.deadline = now.Add(probeTimeout)
	}
	if !o.probe.deadline.After(now) {
		o.refuseProbe(now)
	}
	return o.probe.deadline
}

// refuseProbe replaces an unanswered probe, if there is one.
func (o *outbox) refuseProbe(now time.Time) {
	f := o.probe.frame
	if f == nil {
		return
	}
	small := inertPayload(0)
	o.addToFlight(len(small) - len(f.payload))
	f.payload = small
	f.id = uuid.New()
	if o.probe.retryAt.IsZero() {
		o.probe = probe{refused: true, size: o.probe.size, retryAt: now.Add(reprobeDelay)}
	} else {
		o.probe = probe{refused: true}
	}
	o.lose(f)
}

func (c *Conn) reportProbe() {
	c.mu.Lock()
	refused := c.out.probe.refused
	accepted := c.out.probe.accepted
	c.out.probe.refused = false
	c.out.probe.accepted = false
	c.mu.Unlock()
	if refused {
		c.config.Logger.Info("a large frame went unanswered", zap.Int("size", cmp.Or(c.config.FrameSize, maxFrameSize)))
		c.config.OnFrameEvent(ProbeRefused)
	}
	if accepted {
		c.config.OnFrameEvent(ProbeAccepted)
	}
}
