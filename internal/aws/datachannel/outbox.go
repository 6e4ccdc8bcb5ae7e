package datachannel

import (
	"bytes"
	"crypto/cipher"
	"time"

	"github.com/google/uuid"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// outbox decides which sequenced frame to send, and when. It has no I/O, lock or
// clock of its own.
type outbox struct {
	queue       []segment // written, not yet framed
	queuedBytes int

	// Bytes of every payload type, counted from the start of the stream.
	enqueued, framed, ackedThrough int64

	flight      []*sentFrame // from the oldest unacknowledged frame on, in sequence
	flightBytes int          // of those not yet acknowledged
	lostFrames  int
	nextSeq     int64
	allowance   Allowance // counts flightBytes; may be nil

	undelivered int64 // data bytes queued or unacknowledged
	delivered   int64 // data bytes acknowledged

	repeatAckedAt time.Time // when the agent last acknowledged data that had to be resent

	cipher cipher.AEAD // nil without encryption
	pacer  pacer
	probe  probe

	holdFrom time.Time // start of the early-data hold; zero once it is lifted
	paused   bool
	slot     time.Time // when the pace would allow a frame, were there no burst
	lastSent time.Time

	sends        int64 // transmissions so far, resends included
	highestAcked int64 // the latest transmission that may have been acknowledged
	rtt          time.Duration
	quietFrom    time.Time // the resend timer runs from here
	timeouts     int       // since the last acknowledgement
}

type segment struct {
	payloadType payloadType
	bytes       []byte
}

type sentFrame struct {
	frame
	data   int   // bytes of the stream, before any encryption
	offset int64 // how much had been framed before it
	sentAt time.Time
	send   int64 // the number of its latest transmission
	resent bool
	lost   bool
	acked  bool
}

// reorderSlack is how many later transmissions may be acknowledged first before
// a frame counts as lost.
const reorderSlack = 3

func newOutbox() outbox { return outbox{pacer: newPacer()} }

// write queues as much of p as there is room for.
func (o *outbox) write(p []byte) int {
	room := maxQueued
	if o.crowded() {
		room = crowdedWindow
	}
	p = p[:min(len(p), max(0, room-o.queuedBytes))]
	if len(p) == 0 {
		return 0
	}
	if len(o.queue) == 0 || o.queue[len(o.queue)-1].payloadType != payloadData {
		o.queue = append(o.queue, segment{payloadType: payloadData})
	}
	last := &o.queue[len(o.queue)-1]
	last.bytes = append(last.bytes, p...)
	o.queuedBytes += len(p)
	o.enqueued += int64(len(p))
	o.undelivered += int64(len(p))
	return len(p)
}

// control queues a payload that travels in a frame of its own.
func (o *outbox) control(t payloadType, payload []byte) {
	o.queue = append(o.queue, segment{t, payload})
	o.queuedBytes += len(payload)
	o.enqueued += int64(len(payload))
}

// abandon forgets what has not been framed yet. It stays undelivered.
func (o *outbox) abandon() { o.queue, o.queuedBytes = nil, 0 }

// settled is how much of what was enqueued has been acknowledged without a gap.
func (o *outbox) settled() int64 {
	if len(o.flight) > 0 {
		return o.flight[0].offset
	}
	return o.framed
}

func (o *outbox) awaitingAck() bool { return len(o.flight) > 0 }
func (o *outbox) idle() bool        { return len(o.flight) == 0 && len(o.queue) == 0 }

// inertOverdue reports whether a frame without data is overdue, though the agent is connected.
func (o *outbox) inertOverdue(now time.Time) bool {
	return len(o.flight) > 0 && o.flight[0].payloadType == payloadSize && now.Sub(o.flight[0].created) >= settleTicks*tick
}

// next returns the frame to send now. If there is none it returns when to ask
// again, or the zero time if only an event can change the answer.
func (o *outbox) next(now time.Time) (*frame, time.Time) {
	wake := earliest(o.expireProbe(now), o.expireResendTimer(now))

	due, sendable := o.firstDue(now)
	if !sendable {
		return nil, wake
	}
	if due.After(now) {
		return nil, earliest(wake, due)
	}

	if len(o.flight) == 0 {
		o.quietFrom = now
	}
	o.pacer.sending(now)
	f := o.takeLost()
	if f == nil {
		f = o.takeNew(now)
	}
	o.sends++
	f.send = o.sends
	f.sentAt = now
	o.lastSent = now
	o.slot = latest(o.slot, now).Add(o.pacer.timeFor(f.data))
	sent := f.frame // a copy, since an acknowledgement frees the original's payload
	return &sent, time.Time{}
}

// firstDue reports whether there is anything to send, and when it may go.
func (o *outbox) firstDue(now time.Time) (time.Time, bool) {
	due := o.slot.Add(-time.Duration(o.pacer.burst) * o.pacer.interval)
	if o.paused {
		due = latest(due, o.lastSent.Add(pausedInterval))
	}
	if o.lostFrames > 0 {
		return due, true
	}
	if len(o.queue) == 0 || o.flightIsFull() {
		return due, false
	}
	if !o.holdFrom.IsZero() {
		hold := earlyDataHold
		if bytes.HasPrefix(o.queue[0].bytes, []byte(sshOpening)) {
			hold = earlyDataHoldSSH
		}
		if lifted := o.holdFrom.Add(hold); lifted.After(now) {
			return latest(due, lifted), true
		}
		o.holdFrom = time.Time{}
	}
	return due, true
}

func (o *outbox) flightIsFull() bool {
	if o.flightBytes >= o.pacer.window() || len(o.flight) >= maxFlightSpan {
		return true
	}
	return o.flightBytes >= crowdedWindow && o.crowded()
}

func (o *outbox) crowded() bool { return o.allowance != nil && o.allowance.Crowded() }

func (o *outbox) addToFlight(size int) {
	o.flightBytes += size
	if o.allowance != nil {
		o.allowance.Hold(int64(size))
	}
}

// close gives back to the allowance what will now never be acknowledged.
func (o *outbox) close() {
	if o.allowance != nil {
		o.allowance.Hold(-int64(o.flightBytes))
		o.allowance = nil
	}
}

func (o *outbox) takeLost() *sentFrame {
	if o.lostFrames == 0 {
		return nil
	}
	for _, f := range o.flight {
		if f.lost {
			f.lost = false
			f.resent = true
			o.lostFrames--
			return f
		}
	}
	return nil
}

func (o *outbox) takeNew(now time.Time) *sentFrame {
	f := &sentFrame{frame: frame{kind: kindInput, created: now, seq: o.nextSeq, id: uuid.New()}, offset: o.framed}
	if o.wantsProbe(now) {
		o.startProbe(f)
	} else {
		head := &o.queue[0]
		n := len(head.bytes)
		if head.payloadType == payloadData {
			n = min(n, o.pacer.size)
			f.data = n
		}
		f.payloadType = head.payloadType
		f.payload = head.bytes[:n:n]
		if f.data > 0 && o.cipher != nil {
			f.payload = o.cipher.Seal(nil, nil, f.payload, nil)
		}
		o.queuedBytes -= n
		o.framed += int64(n)
		head.bytes = head.bytes[n:]
		if len(head.bytes) == 0 {
			*head = segment{}
			o.queue = o.queue[1:]
		}
	}
	o.nextSeq++
	o.flight = append(o.flight, f)
	o.addToFlight(len(f.payload))
	return f
}

// ack records the acknowledgement of one frame; they are not cumulative. It reports
// whether the acknowledgement is known to have come promptly.
func (o *outbox) ack(seq int64, now time.Time) (prompt bool) {
	oldest := o.nextSeq - int64(len(o.flight))
	if seq < oldest || seq >= o.nextSeq || o.flight[seq-oldest].acked {
		return false
	}
	f := o.flight[seq-oldest]
	if f.lost {
		o.lostFrames--
	}
	o.undelivered -= int64(f.data)
	o.delivered += int64(f.data)
	o.ackedThrough = max(o.ackedThrough, f.offset+int64(f.data))
	if f.resent && f.data > 0 {
		o.repeatAckedAt = now
	}
	o.addToFlight(-len(f.payload))
	f.acked = true
	f.lost = false
	f.payload = nil
	o.quietFrom = now
	o.timeouts = 0
	o.highestAcked = max(o.highestAcked, f.send)
	if f == o.probe.frame {
		o.acceptProbe()
	}

	// For a resent frame there is no telling which copy this answers.
	if !f.resent {
		sample := now.Sub(f.sentAt)
		if o.rtt == 0 {
			o.rtt = sample
		} else {
			o.rtt += (sample - o.rtt) / 8
		}
		o.pacer.acked(f.data, f.sentAt, now)
		o.loseSentBefore(f.send-reorderSlack, o.flight[:seq-oldest], now)
	}
	for len(o.flight) > 0 && o.flight[0].acked {
		o.flight[0] = nil
		o.flight = o.flight[1:]
	}
	return !f.resent && now.Sub(f.sentAt) < promptAck
}

// expireResendTimer acts on a silence. The agent also falls silent when its
// destination is slow, so without proof of loss only one frame is resent.
func (o *outbox) expireResendTimer(now time.Time) time.Time {
	if len(o.flight) == 0 || o.lostFrames > 0 {
		return time.Time{}
	}
	first := max(minResendDelay, 2*o.rtt)
	delay := pace.Exponential{First: first, Max: max(first, maxResendDelay)}.Delay(o.timeouts + 1)
	if expiry := o.quietFrom.Add(delay); expiry.After(now) {
		return expiry
	}
	o.quietFrom = now
	o.timeouts++
	o.pacer.stalled()
	o.loseSentBefore(o.highestAcked, o.flight, now)
	for _, f := range o.flight {
		if o.lostFrames > 0 {
			break
		}
		if f != o.probe.frame || o.paused {
			o.lose(f)
		}
	}
	return now.Add(delay)
}

func (o *outbox) loseSentBefore(send int64, frames []*sentFrame, now time.Time) {
	for _, f := range frames {
		if f.send < send && f != o.probe.frame && !f.acked && !f.lost {
			o.pacer.lost(f.sentAt, now)
			o.lose(f)
		}
	}
}

func (o *outbox) lose(f *sentFrame) {
	if !f.acked && !f.lost {
		f.lost = true
		o.lostFrames++
	}
}

// resendAll is for when the link is known to have been down.
func (o *outbox) resendAll(now time.Time) {
	for _, f := range o.flight {
		o.lose(f)
	}
	o.paused = false
	o.quietFrom = now
	o.timeouts = 0
}

func (o *outbox) pause(now time.Time) {
	o.pacer.paused(now)
	o.paused = true
	o.probe.deadline = time.Time{}
}

// unpause ends a pause on a sign of life from the agent.
func (o *outbox) unpause() {
	if o.paused && o.probe.frame != nil {
		o.lose(o.probe.frame) // the pause, not its size, may be why it is unanswered
	}
	o.paused = false
}

// earliest treats the zero time as never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
