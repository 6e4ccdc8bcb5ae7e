package wsstream

import (
	"time"

	"github.com/google/uuid"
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
	refused  bool
}

func (o *outbox) wantsProbe() bool {
	head := o.queue[0]
	// Delivered data shows that the agent no longer drops what comes too early.
	return o.probe.size > baseFrameSize && o.probe.frame == nil && !o.paused && o.delivered > 0 &&
		head.payloadType == payloadData && len(head.bytes) >= maxFrameSize
}

func (o *outbox) startProbe(f *sentFrame) {
	f.payloadType, f.payload = payloadSize, inertPayload(o.probe.size)
	o.probe.frame = f
}

func (o *outbox) acceptProbe() {
	o.frameSize = o.probe.size
	o.probe = probe{}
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
		o.refuseProbe()
	}
	return o.probe.deadline
}

// refuseProbe replaces an unanswered probe, if there is one.
func (o *outbox) refuseProbe() {
	f := o.probe.frame
	if f == nil {
		return
	}
	small := inertPayload(0)
	o.flightBytes += len(small) - len(f.payload)
	f.payload, f.id = small, uuid.New()
	o.probe = probe{refused: true}
	o.lose(f)
}
