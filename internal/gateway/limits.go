package gateway

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

const (
	// burstSeconds of a rate may be used at once, as by a playbook's first task.
	burstSeconds = 4
	maxRateWait  = 30 * time.Second
)

// tally counts what each holder has in use.
type tally struct {
	mu     sync.Mutex
	counts map[string]policy.Number
}

// take returns nil if the holder is at the limit. release may be called twice.
func (t *tally) take(holder string, limit policy.Number) (release func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts[holder] >= limit {
		return nil
	}
	if t.counts == nil {
		t.counts = map[string]policy.Number{}
	}
	t.counts[holder]++
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.counts[holder]--; t.counts[holder] == 0 {
			delete(t.counts, holder)
		}
	})
}

type limits struct {
	handshakes, handshakesBySource       tally
	connectionsByUser                    tally
	channelsByConnection, channelsByUser tally

	// strangers keeps those who have not authenticated from filling the audit log's disk.
	strangers *rate.Limiter

	mu      sync.Mutex
	all     *rate.Limiter
	byUser  map[string]*rate.Limiter // configured users only
	denials map[string]*rate.Limiter
}

func newLimits() *limits {
	return &limits{strangers: rate.NewLimiter(10, 100), byUser: map[string]*rate.Limiter{}, denials: map[string]*rate.Limiter{}}
}

func (l *limits) mayBeDenied(user string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.denials[user] == nil {
		l.denials[user] = rate.NewLimiter(10, 500)
	}
	return l.denials[user].Allow()
}

var errTooFast = errors.New("too many new sessions at once; try again shortly")

// awaitTurn paces the use of the account's API quota. A user waits for their own
// allowance first, so that one who floods takes no more than that of the whole.
func (l *limits) awaitTurn(ctx context.Context, user string, config policy.Limits) error {
	l.mu.Lock()
	l.all, l.byUser[user] = atRate(l.all, config.SessionsPerSecond), atRate(l.byUser[user], config.SessionsPerSecondPerUser)
	own, all := l.byUser[user], l.all
	l.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, maxRateWait)
	defer cancel()
	if own.Wait(ctx) != nil || all.Wait(ctx) != nil {
		return errTooFast
	}
	return nil
}

func atRate(limiter *rate.Limiter, perSecond policy.Number) *rate.Limiter {
	if limiter == nil || limiter.Limit() != rate.Limit(perSecond) {
		return rate.NewLimiter(rate.Limit(perSecond), burstSeconds*int(perSecond))
	}
	return limiter
}
