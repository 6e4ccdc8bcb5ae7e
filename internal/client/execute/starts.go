package execute

import (
	"context"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
)

// startsAtOnce is enough to use a quota of a few sessions a second. More would only be
// throttled, and their retries would crowd out colleagues who share the account.
const startsAtOnce = 4

// parallelism keeps within an endpoint's connections, since all the jobs may share one.
func parallelism(jobs []*job, wanted int) int {
	for _, job := range jobs {
		if job.env.Options.Transport == transport.Endpoint {
			return min(wanted, endpoint.MaxTunnels)
		}
	}
	return wanted
}

// startGates bound the sessions that are being started in each account and region.
type startGates struct {
	mu    sync.Mutex
	slots map[target.Scope]chan struct{}
}

// enter waits for a turn. leave may be called more than once.
func (g *startGates) enter(ctx context.Context, scope target.Scope) (leave func(), err error) {
	slots := g.slotsOf(scope)
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	release := sync.OnceFunc(func() { <-slots })
	timer := time.AfterFunc(longestTurn, release)
	return func() {
		timer.Stop()
		release()
	}, nil
}

func (g *startGates) slotsOf(scope target.Scope) chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.slots == nil {
		g.slots = map[target.Scope]chan struct{}{}
	}
	if g.slots[scope] == nil {
		g.slots[scope] = make(chan struct{}, startsAtOnce)
	}
	return g.slots[scope]
}
