package gateway

import (
	"context"
	"errors"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/bonded"
)

const (
	// bondWindow is a quarter of a client's, since a gateway is near its instances and serves many.
	bondWindow = 1 << 20
	// bondCost is a full window in each direction, and room for what waits to enter one.
	bondCost = 2*bondWindow + 128<<10
)

// wayTo returns the rule's transport for a port.
func (g *grant) wayTo(port int) transport.Transport {
	switch g.rule.TransportTo(port) {
	case transport.Bond:
		return transport.Func(g.dialBond)
	case transport.Endpoint:
		return g.services.endpoint
	case transport.SSM:
	}
	return g.services.transport
}

// dialBond makes do with a plain session if the user's budget has no room for a bond.
func (g *grant) dialBond(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	if !g.account.ReserveSpare(bondCost) {
		return g.services.transport.Dial(ctx, to, port)
	}
	way := bonded.Transport{
		Plain:    g.services.sessions,
		Port:     int(g.rule.BondPort),
		Sessions: g.rule.Sessions,
		Window:   bondWindow,
		Admit:    g.admitSession,
	}
	stream, err := way.Dial(ctx, to, port)
	if _, isBond := stream.(*bonded.Stream); !isBond {
		g.account.Release(bondCost)
		return stream, err
	}
	return g.reserved(stream, bondCost), nil
}

// admitSession starts a session other than a grant's first, in a turn of its own and within the user's budget.
func (g *grant) admitSession(ctx context.Context, start bonded.Start) (transport.Stream, error) {
	if err := g.account.Reserve(ssmSessionCost); err != nil {
		return nil, err
	}
	queueing, cancel := leavingTimeToLogIn(ctx)
	defer cancel()
	var stream transport.Stream
	var startErr error
	err := g.starter.quota.Do(queueing, pace.Request{User: g.starter.user, Ceiling: g.starter.ceiling}, func() bool {
		stream, startErr = start(ctx)
		throttled := awsapi.IsThrottled(startErr)
		if throttled {
			g.starter.metrics.throttledStarts.Inc()
		}
		return throttled
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = errQuotaBusy
	}
	if err == nil {
		err = startErr
	}
	if err != nil {
		g.account.Release(ssmSessionCost)
		return nil, err
	}
	return g.reserved(stream, ssmSessionCost), nil
}

func (g *grant) reserved(stream transport.Stream, cost int64) transport.Stream {
	return reservedStream{Stream: stream, release: sync.OnceFunc(func() { g.account.Release(cost) })}
}

// A reservedStream gives its part of the budget back when it is closed.
type reservedStream struct {
	transport.Stream
	release func()
}

func (s reservedStream) Close() error {
	defer s.release()
	return s.Stream.Close()
}

func (s reservedStream) Abort() {
	s.Stream.Abort()
	s.release()
}
