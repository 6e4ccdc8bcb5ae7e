package datachannel

import (
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// pacer decides how fast to upload. It has no I/O, lock or clock of its own.
//
// Frames leave at a fixed rate, so the pace is their size. It starts at the
// official plugin's and never falls below that. Once in each round trip it is
// judged by the acknowledgements:
//
//	they keep pace                     a quarter faster, unless it is being held
//	they are delayed, or stop          down to below the pace at which they come
//	a frame is lost                    half as fast, and held there
//	a pause, or the websocket dies     back to the start, and held there for longer
//
// Each hold that soon follows another lasts twice as long.
type pacer struct {
	size, maxSize int
	interval      time.Duration // between frames
	burst         int           // how many frames may follow one at once, to make up for lost time

	baseRTT     time.Duration // with nothing queued on the way
	baseKnown   bool
	delayedFrom time.Time // the start of an unbroken run of delayed rounds
	drainFrom   time.Time // set while baseRTT is being measured afresh

	round    round
	lastSent time.Time
	fastAt   time.Time // when a frame last left above the official pace

	setbackAt time.Time
	setbacks  int
	holdUntil time.Time
}

// A round lasts until a frame that was sent in it is acknowledged.
type round struct {
	start    time.Time
	acked    int // bytes
	leastRTT time.Duration
}

func newPacer() pacer {
	return pacer{size: baseFrameSize, maxSize: baseFrameSize, interval: officialInterval, burst: 1}
}

// timeFor is how long the next frame must wait after one of this size. A frame that
// is resent may be larger than the pace now allows.
func (p *pacer) timeFor(size int) time.Duration {
	return p.interval * time.Duration(max(size, p.size)) / time.Duration(p.size)
}

// window is how many bytes may be unacknowledged before new frames wait.
func (p *pacer) window() int {
	if !p.drainFrom.IsZero() {
		return 1
	}
	return min(max(minWindow, p.bytesIn(p.baseRTT+2*queueDelay)), maxInFlight)
}

func (p *pacer) bytesIn(d time.Duration) int {
	return int(int64(p.size) * int64(d) / int64(p.interval))
}

// sending is called before each frame is made.
func (p *pacer) sending(now time.Time) {
	if now.Sub(p.lastSent) > idleAfter {
		p.size = baseFrameSize
		p.round = round{start: now}
	}
	p.lastSent = now
	if p.size > baseFrameSize {
		p.fastAt = now
	}
}

// acked takes the acknowledgement of a frame that was sent only once.
func (p *pacer) acked(size int, sentAt, now time.Time) {
	rtt := now.Sub(sentAt)
	sentAlone := !p.drainFrom.IsZero() && sentAt.After(p.drainFrom)
	if !p.baseKnown || rtt < p.baseRTT || sentAlone {
		p.baseRTT = rtt
		p.baseKnown = true
		p.delayedFrom = time.Time{}
		p.drainFrom = time.Time{}
	}
	if p.round.leastRTT == 0 || rtt < p.round.leastRTT {
		p.round.leastRTT = rtt
	}
	p.round.acked += size
	if !sentAt.Before(p.round.start) && now.Sub(p.round.start) >= minRound {
		p.endRound(rtt, now)
	}
}

// endRound slows down only for a delay that has lasted, but the first sign of one stops a rise.
func (p *pacer) endRound(lastRTT time.Duration, now time.Time) {
	ended := p.round
	p.round = round{start: now}
	// This is the size at which frames would have left as fast as they were acknowledged.
	achieved := int(int64(ended.acked) * int64(p.interval) / int64(now.Sub(ended.start)))

	if ended.leastRTT > p.baseRTT+queueDelay {
		p.resize(max(p.size/2, min(p.size, achieved)*7/8))
		if p.delayedFrom.IsZero() {
			p.delayedFrom = now
		} else if now.Sub(p.delayedFrom) > remeasureAfter && p.drainFrom.IsZero() {
			p.drainFrom = now
		}
		return
	}
	p.delayedFrom = time.Time{}
	keptPace := achieved >= p.size*2/3 && lastRTT <= p.baseRTT+queueDelay/2
	if keptPace && !now.Before(p.holdUntil) {
		p.resize(p.size * 5 / 4)
	}
}

func (p *pacer) resize(size int) { p.size = min(max(baseFrameSize, size), p.maxSize) }

// stalled is for a silence, which a busy destination explains as well as a loss.
func (p *pacer) stalled() { p.resize(p.size / 2) }

// lost is for a frame that later ones have overtaken.
func (p *pacer) lost(sentAt, now time.Time) {
	// What left before the last setback says nothing about the present pace.
	if sentAt.After(p.setbackAt) && p.fastSince(sentAt) {
		p.resize(p.size / 2)
		p.hold(lossHold, now)
	}
}

func (p *pacer) paused(now time.Time) { p.startOver(pauseHold, now) }

// cut is for the end of a websocket. The next may take a longer way.
func (p *pacer) cut(now time.Time) {
	p.startOver(cutHold, now)
	p.baseKnown = false
}

func (p *pacer) startOver(hold time.Duration, now time.Time) {
	if p.fastAt.After(p.setbackAt) && p.wasFast(now) {
		p.hold(hold, now)
	}
	p.size = baseFrameSize
}

func (p *pacer) hold(first time.Duration, now time.Time) {
	if now.Sub(p.holdUntil) > maxHold {
		p.setbacks = 0
	}
	p.setbacks++
	p.setbackAt = now
	p.holdUntil = now.Add(pace.Exponential{First: first, Max: maxHold}.Delay(p.setbacks))
}

// wasFast reports whether something that happens now may be the service's answer to the pace.
func (p *pacer) wasFast(now time.Time) bool { return p.fastSince(now.Add(-settleTicks * tick)) }

func (p *pacer) fastSince(t time.Time) bool { return !p.fastAt.IsZero() && !p.fastAt.Before(t) }
