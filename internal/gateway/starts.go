package gateway

import (
	"context"
	"errors"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

var errQuotaBusy = errors.New("AWS allows too few new sessions a second for all that are waiting; try again shortly")

// A starter is a user's place in the queue for one quota.
type starter struct {
	user    string
	quota   *pace.Pacer
	ceiling float64 // the configured rate
	metrics *metrics
}

func (a *authorizer) starter(awsAccount, region string) starter {
	return starter{
		user:    a.client.identity.User,
		quota:   a.limits.quotas.For(quotaPlace{awsAccount, region}),
		ceiling: float64(a.config().Limits.SessionsPerSecond),
		metrics: a.metrics,
	}
}

// inTurn calls open, which starts one session, when the quota has room for it. The push of a key
// belongs in open too, so that a flood of those is paced and no key expires in the queue.
func inTurn[T any](ctx context.Context, g *grant, open func(context.Context) (T, error)) (T, error) {
	queueing, cancel := leavingTimeToLogIn(ctx)
	defer cancel()
	starter := g.starter
	var opened T
	var openErr error
	err := starter.quota.Do(queueing, pace.Request{User: starter.user, Ceiling: starter.ceiling}, func() bool {
		opened, openErr = open(ctx)
		// Once there is a session, it was some other call that was throttled.
		throttled := g.sessionID == "" && awsapi.IsThrottled(openErr)
		if throttled {
			starter.metrics.throttledStarts.Inc()
		}
		return throttled
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return opened, errQuotaBusy
	}
	if err != nil {
		return opened, err
	}
	return opened, openErr
}

// quotas has a pacer for each account and region that a rule has led to.
type quotas = pace.Pacers[quotaPlace]

type quotaPlace struct {
	account string
	region  string
}
