package transfer

import (
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// afterRefusal is the backoff after a failed login.
var afterRefusal = pace.Exponential{First: time.Second, Max: 8 * time.Second}

const (
	// maxLogins stays under the 10 unfinished logins at which sshd starts to drop them.
	maxLogins = 6
	// maxRefusals stops the pool from growing. With no session left and no progress, it ends the copy.
	maxRefusals = 4
	// maxSlowdown is how much longer than the fastest a handshake may take before the CPU counts as the bottleneck.
	maxSlowdown = 1.3

	// loginBudget is what logins that share one core may take together. Each runs Instance
	// Connect's script twice, and one run that takes 5 s is a denial.
	loginBudget = 4 * time.Second
)

// A loginWindow limits concurrent logins, which cost the instance CPU. It does no I/O and reads no clock.
type loginWindow struct {
	size    int           // 0 until a login has been timed
	fastest time.Duration // of the handshakes

	refusals    int
	lastRefusal time.Time
	retryAt     time.Time
}

// allows reports whether a login may start while others are under way.
func (w *loginWindow) allows(now time.Time, underWay int) bool {
	if now.Before(w.retryAt) {
		return false
	}
	// After a refusal, one at a time: it may have been sshd's limit on logins.
	return underWay == 0 || w.refusals == 0 && underWay < w.size
}

// succeeded resizes the window after a login that ran concurrently with a number of others.
func (w *loginWindow) succeeded(handshake time.Duration, others int) {
	handshake = max(handshake, time.Millisecond)
	switch {
	case w.size == 0:
		// Assume that the first handshake was all CPU.
		w.fastest = handshake
		w.size = int(loginBudget / handshake)
	case handshake > loginBudget:
		w.size /= 2
	case others > 0 && others+1 >= w.size && handshake.Seconds() < maxSlowdown*w.fastest.Seconds():
		w.size++ // A full window of logins was no slower, so latency dominates.
	}
	w.fastest = min(w.fastest, handshake)
	// While one login is well within the budget, allow two, which shows whether CPU or latency dominates.
	least := 1
	if handshake <= loginBudget*3/4 {
		least = 2
	}
	w.size = min(max(w.size, least), maxLogins)
}

// refused backs off, and reports whether the refusal is new. Concurrent logins that are refused count once.
func (w *loginWindow) refused(now, began time.Time, failuresInARow int) bool {
	if w.refusals > 0 && !began.After(w.lastRefusal) {
		return false
	}
	w.refusals++
	w.lastRefusal = now
	w.retryAt = now.Add(afterRefusal.Delay(failuresInARow + 1))
	return true
}
