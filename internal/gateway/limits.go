package gateway

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/pace/fairqueue"
)

// tally counts what each holder has in use. Its zero value is ready to use.
type tally struct {
	mu     sync.Mutex // guards counts
	counts map[string]value.Number
}

// take fails if the holder is at the limit. It is safe to call release twice.
func (t *tally) take(holder string, limit value.Number) (release func(), ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts[holder] >= limit {
		return nil, false
	}
	if t.counts == nil {
		t.counts = map[string]value.Number{}
	}
	t.counts[holder]++
	return sync.OnceFunc(func() { t.release(holder) }), true
}

func (t *tally) release(holder string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[holder]--
	if t.counts[holder] == 0 {
		delete(t.counts, holder)
	}
}

// These keep denials from filling the audit log's disk.
const (
	denialsPerSecond    = 10
	userDenialBurst     = 500 // for each user
	strangerDenialBurst = 100 // for all who have not authenticated, together
)

// limits is what all connections have in use.
type limits struct {
	handshakes           tally
	handshakesBySource   sourceLines
	connectionsByUser    tally
	channelsByConnection tally
	channelsByUser       tally
	strangerDenials      *rate.Limiter
	denialsByUser        userRates
	sessionsByUser       userRates
	sessions             *fairqueue.Queue
	quotas               quotas
	budget               *budget.Pool
}

func newLimits(cfg currentConfig) *limits {
	return &limits{
		strangerDenials: rate.NewLimiter(denialsPerSecond, strangerDenialBurst),
		sessions:        fairqueue.NewQueue(),
		budget:          budget.NewPool(func() budget.Limits { return budgetLimits(cfg()) }),
	}
}

// takeConnection counts a connection, or says why there is no room for it.
func (l *limits) takeConnection(client *client, cfg config.Limits) (release func(), err error) {
	release, ok := l.connectionsByUser.take(client.identity.User, cfg.ConnectionsPerUser)
	if !ok {
		return nil, errors.New("too many connections")
	}
	// The cost is given back when the account closes.
	if err := client.account.Reserve(client.cost()); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// allowDenial counts a denial, and reports whether the user is still within their allowance.
func (l *limits) allowDenial(user string) bool {
	return l.denialsByUser.of(user, denialsPerSecond, userDenialBurst).Allow()
}

var errTooFast = errors.New("too many new sessions at once; try again shortly")

// awaitTurn keeps to the configured rates: first the user's own, and then, in turn with others, the gateway's.
func (l *limits) awaitTurn(ctx context.Context, user string, cfg config.Limits) error {
	perUser := cfg.SessionsPerSecondPerUser
	ownWait, cancel := context.WithTimeout(ctx, maxRateWait)
	defer cancel()
	if l.sessionsByUser.of(user, rate.Limit(perUser), burstSeconds*int(perUser)).Wait(ownWait) != nil {
		return errTooFast
	}
	sharedWait, cancel := leavingTimeToLogIn(ctx)
	defer cancel()
	l.sessions.SetRate(rate.Limit(cfg.SessionsPerSecond), burstSeconds*int(cfg.SessionsPerSecond))
	if l.sessions.Await(sharedWait, user) != nil {
		return errTooFast
	}
	return nil
}

// leavingTimeToLogIn returns the context in which to wait for a turn.
func leavingTimeToLogIn(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok || time.Until(deadline) < loginReserve {
		return context.WithTimeout(ctx, openTimeout)
	}
	return context.WithDeadline(ctx, deadline.Add(-loginReserve))
}

// userRates has a limiter for each user who has been active lately. Its zero value is ready to use.
type userRates struct {
	mu       sync.Mutex // guards the rest
	limiters map[string]*rate.Limiter
	sweepAt  int // the number of limiters at which to look for unused ones
}

// minSweep spares a small team the sweeps.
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
