package transfer

import (
	"time"
)

const (
	// maxLogins stays under the 10 unfinished logins at which sshd starts to drop them.
	maxLogins = 6
	// maxRefusals ends the growth. With no session left and no progress, it ends the copy.
	maxRefusals = 4
	// unhurried is how much longer than alone a login may take and still not be short of CPU.
	unhurried = 1.3
)

// pacer decides when the next login may start. Logins cost the instance CPU and the account
// its quota, and others need both. It does no I/O and reads no clock.
type pacer struct {
	atOnce    int           // 0 until a login has been timed
	quickest  time.Duration // of the handshakes
	notBefore time.Time

	refusals  int
	throttles int  // in a row
	throttled bool // ever

	lastRefusal, lastThrottle time.Time
}

// allows reports whether a login may start while others are under way.
func (p *pacer) allows(now time.Time, underWay int) bool {
	if now.Before(p.notBefore) {
		return false
	}
	// After a refusal, one at a time: it may have been sshd's limit on logins.
	return underWay == 0 || p.refusals == 0 && underWay < p.atOnce
}

// started spaces logins out, once AWS has throttled one.
func (p *pacer) started(now time.Time) {
	if p.throttled {
		p.notBefore = now.Add(afterThrottling.Delay(max(1, p.throttles)))
	}
}

// succeeded learns from a login, which had others beside it.
func (p *pacer) succeeded(handshake time.Duration, beside int) {
	p.throttles = 0
	handshake = max(handshake, time.Millisecond)
	switch {
	case p.atOnce == 0:
		// Until more is known, all of that time is taken for the CPU's.
		p.quickest = handshake
		p.atOnce = int(loginBudget / handshake)
	case handshake > loginBudget:
		p.atOnce /= 2
	case beside > 0 && beside+1 >= p.atOnce && handshake.Seconds() < unhurried*p.quickest.Seconds():
		p.atOnce++ // The time goes on round trips, then.
	}
	p.quickest = min(p.quickest, handshake)
	// Two at once can do no harm while one alone is within the budget, and they show where the time goes.
	least := 1
	if handshake <= loginBudget*3/4 {
		least = 2
	}
	p.atOnce = min(max(p.atOnce, least), maxLogins)
}

// wasThrottled counts logins that were throttled together once.
func (p *pacer) wasThrottled(now, began time.Time) {
	if !p.throttled || began.After(p.lastThrottle) {
		p.throttles++
		p.lastThrottle = now
	}
	p.throttled = true
	p.notBefore = now.Add(afterThrottling.Delay(p.throttles))
}

// wasRefused reports whether a refusal is a new one, since those that come together count once.
func (p *pacer) wasRefused(now, began time.Time, setbacks int) bool {
	if p.refusals > 0 && !began.After(p.lastRefusal) {
		return false
	}
	p.refusals++
	p.lastRefusal = now
	p.notBefore = now.Add(afterRefusal.Delay(setbacks + 1))
	return true
}

// exhausted reports whether more sessions are not worth asking for.
func (p *pacer) exhausted() bool { return p.refusals >= maxRefusals || p.throttles >= maxRefusals }
