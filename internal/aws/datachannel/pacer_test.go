package datachannel

import (
	"testing"
	"time"
)

const testRTT = 40 * time.Millisecond

// paced drives a pacer a round at a time.
type paced struct {
	pacer
	now time.Time
}

func newPaced() *paced {
	p := &paced{pacer: newPacer(), now: time.Unix(1000, 0)}
	p.maxSize = maxFrameSize
	p.interval = frameInterval
	return p
}

// run passes d in rounds, in each of which a share of the pace is acknowledged after rtt.
func (p *paced) run(d, rtt time.Duration, share float64) {
	for end := p.now.Add(d); p.now.Before(end); {
		p.now = p.now.Add(time.Microsecond)
		sentAt := p.now
		p.sending(sentAt)
		p.now = p.now.Add(rtt)
		p.acked(int(share*float64(p.bytesIn(rtt))), sentAt, p.now)
	}
}

func atFullSpeed(t *testing.T) *paced {
	t.Helper()
	p := newPaced()
	p.run(15*testRTT, testRTT, 1)
	if p.size != maxFrameSize {
		t.Fatalf("after 15 round trips the size is %d", p.size)
	}
	return p
}

func TestThePaceRisesOnlyWhileItIsUsedAndAllowed(t *testing.T) {
	idle := newPaced()
	capped := newPaced()
	capped.maxSize = 4096
	idle.run(time.Minute, testRTT, 0.3)
	capped.run(time.Minute, testRTT, 1)
	if idle.size != baseFrameSize || capped.size != 4096 {
		t.Errorf("sizes %d and %d", idle.size, capped.size)
	}
}

func TestThePaceFalls(t *testing.T) {
	for name, test := range map[string]struct {
		event func(*paced)
		size  int
		hold  time.Duration
	}{
		"delay":   {func(p *paced) { p.run(1, 2*testRTT, 1) }, maxFrameSize * 7 / 8, 0},
		"silence": {func(p *paced) { p.stalled() }, maxFrameSize / 2, 0},
		"a burst of losses": {func(p *paced) {
			p.lost(p.lastSent, p.now)
			p.lost(p.lastSent, p.now)
		}, maxFrameSize / 2, lossHold},
		"pause": {func(p *paced) { p.paused(p.now) }, baseFrameSize, pauseHold},
		"cut":   {func(p *paced) { p.cut(p.now) }, baseFrameSize, cutHold},
		"idleness": {func(p *paced) {
			p.now = p.now.Add(2 * idleAfter)
			p.sending(p.now)
		}, baseFrameSize, 0},
	} {
		t.Run(name, func(t *testing.T) {
			p := atFullSpeed(t)
			test.event(p)
			p.run(test.hold-2*testRTT, testRTT, 1)
			if p.size > test.size || p.size < test.size-8 {
				t.Errorf("the size is %d, not %d", p.size, test.size)
			}
			p.run(time.Second, testRTT, 1)
			if p.size != maxFrameSize {
				t.Errorf("the size came back only to %d", p.size)
			}
		})
	}
}

func TestHoldsGrowWhileSetbacksRecur(t *testing.T) {
	p := atFullSpeed(t)
	for _, want := range []time.Duration{4, 8, 16, 32, 60, 60} {
		p.cut(p.now)
		if p.holdUntil.Sub(p.now) != want*time.Second {
			t.Fatalf("held for %v, not %d s", p.holdUntil.Sub(p.now), want)
		}
		p.run((want+1)*time.Second, testRTT, 1)
	}
	p.run(maxHold, testRTT, 1)
	p.cut(p.now)
	if p.holdUntil.Sub(p.now) != cutHold {
		t.Errorf("after a calm minute, held for %v", p.holdUntil.Sub(p.now))
	}
}

func TestASetbackAtTheOfficialPaceIsNotHeldAgainstTheUpload(t *testing.T) {
	p := newPaced()
	p.run(time.Second, testRTT, 0.1)
	p.lost(p.lastSent, p.now)
	p.paused(p.now)
	p.cut(p.now)
	if !p.holdUntil.IsZero() || p.wasFast(p.now) {
		t.Errorf("%+v", p.pacer)
	}
}

func TestALongerPathIsNotTakenForAQueueForEver(t *testing.T) {
	p := atFullSpeed(t)
	p.run(remeasureAfter-time.Second, 3*testRTT, 1)
	if p.size != baseFrameSize || p.window() != minWindow {
		t.Errorf("the size is %d, and the window %d", p.size, p.window())
	}
	p.run(4*time.Second, 3*testRTT, 1)
	if p.size != maxFrameSize || p.window() != maxInFlight {
		t.Errorf("later the size is %d, and the window %d", p.size, p.window())
	}
}
