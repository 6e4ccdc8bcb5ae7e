package limits

import (
	"maps"
	"sync"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

// A counter counts what each holder has in use. Its zero value is ready to use.
type counter struct {
	mu     sync.Mutex // guards counts
	counts map[string]value.Number
}

// take fails if the holder is at the limit. It is safe to call release twice.
func (c *counter) take(holder string, limit value.Number) (release func(), ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts[holder] >= limit {
		return nil, false
	}
	if c.counts == nil {
		c.counts = map[string]value.Number{}
	}
	c.counts[holder]++
	return sync.OnceFunc(func() { c.release(holder) }), true
}

func (c *counter) release(holder string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[holder]--
	if c.counts[holder] == 0 {
		delete(c.counts, holder)
	}
}

// userRates has a limiter for each user who has been active lately. Its zero value is ready to use.
type userRates struct {
	mu       sync.Mutex // guards the rest
	limiters map[string]*rate.Limiter
	sweepAt  int // the number of limiters at which to look for unused ones
}

// minSweep is the fewest limiters that are worth a sweep.
const minSweep = 64

// of returns the user's limiter, or a new one if a reload has changed the rate.
func (u *userRates) of(user string, perSecond rate.Limit, burst int) *rate.Limiter {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.limiters == nil {
		u.limiters = map[string]*rate.Limiter{}
	}
	if len(u.limiters) >= u.sweepAt {
		// A limiter that has filled up again is as good as a new one.
		maps.DeleteFunc(u.limiters, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
		u.sweepAt = max(minSweep, 2*len(u.limiters))
	}
	if u.limiters[user] == nil || u.limiters[user].Limit() != perSecond {
		u.limiters[user] = rate.NewLimiter(perSecond, burst)
	}
	return u.limiters[user]
}
