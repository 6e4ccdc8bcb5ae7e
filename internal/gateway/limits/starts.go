package limits

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const (
	// OpenTimeout covers a lookup, a session and a login, with any throttling.
	OpenTimeout = 2 * time.Minute
	// maxRateWait is how long a request may wait for its user's own rate before it is refused.
	maxRateWait = 30 * time.Second
	// loginReserve is the end of OpenTimeout, which is kept for the login and not spent in a queue.
	loginReserve = 10 * time.Second
	// burstSeconds is how many seconds' worth of a rate may be used at once, as by a playbook's first task.
	burstSeconds = 4
)

var errTooFast = errors.New("too many new sessions at once; try again shortly")

// AwaitSessionRate waits for the user's own rate of sessions, and then in a fair queue for the gateway's.
func (l *Limits) AwaitSessionRate(ctx context.Context, user string) error {
	cfg := l.config().Limits
	perUser := cfg.SessionsPerSecondPerUser
	ownWait, cancel := context.WithTimeout(ctx, maxRateWait)
	defer cancel()
	if l.sessionsByUser.of(user, rate.Limit(perUser), burstSeconds*int(perUser)).Wait(ownWait) != nil {
		return errTooFast
	}
	sharedWait, cancel := queueContext(ctx)
	defer cancel()
	l.sessions.SetRate(rate.Limit(cfg.SessionsPerSecond), burstSeconds*int(cfg.SessionsPerSecond))
	if l.sessions.Await(sharedWait, user) != nil {
		return errTooFast
	}
	return nil
}

// queueContext limits the wait in a queue, so that enough of ctx is left for a login.
func queueContext(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok || time.Until(deadline) < loginReserve {
		return context.WithTimeout(ctx, OpenTimeout)
	}
	return context.WithDeadline(ctx, deadline.Add(-loginReserve))
}

var errQuotaBusy = errors.New("AWS allows too few new sessions a second for all that are waiting; try again shortly")

// StartSession calls start when an account's quota has room, and again each time that AWS throttles it.
func (l *Limits) StartSession(
	ctx context.Context, user string, quota *pace.Pacer, start func() (throttled bool),
) error {
	ctx, cancel := queueContext(ctx)
	defer cancel()
	err := quota.Do(ctx, pace.Request{User: user, Ceiling: float64(l.config().Limits.SessionsPerSecond)}, start)
	if errors.Is(err, context.DeadlineExceeded) {
		return errQuotaBusy
	}
	return err
}

type quotaKey struct{ account, region string }

// Quota returns the pacer for AWS's StartSession quota in an account and region.
func (l *Limits) Quota(account, region string) *pace.Pacer {
	return l.quotas.For(quotaKey{account, region})
}
