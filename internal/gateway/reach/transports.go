package reach

import (
	"context"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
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
func (g *Grant) wayTo(port int) transport.Transport {
	switch g.rule.TransportTo(port) {
	case transport.Bond:
		return transport.Func(g.dialBond)
	case transport.Endpoint:
		return g.services.Endpoint
	case transport.SSM:
	}
	return g.services.Transport
}

// dialBond falls back to a plain session if the user's budget has no room for a bond.
func (g *Grant) dialBond(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	if !g.caller.Share.ReserveSpare(bondCost) {
		return g.services.Transport.Dial(ctx, to, port)
	}
	way := bonded.Transport{
		Plain:    g.services.Sessions,
		Port:     int(g.rule.BondPort),
		Sessions: g.rule.Sessions,
		Window:   bondWindow,
		Admit:    g.admitSession,
	}
	stream, err := way.Dial(ctx, to, port)
	if _, isBond := stream.(*bonded.Stream); !isBond {
		g.caller.Share.Release(bondCost)
		return stream, err
	}
	return g.reserved(stream, bondCost), nil
}

// admitSession starts one more of a bond's sessions, within AWS's quota and the user's budget.
func (g *Grant) admitSession(ctx context.Context, open bonded.Start) (transport.Stream, error) {
	if err := g.caller.Share.Reserve(budget.SessionCost); err != nil {
		return nil, err
	}
	stream, err := start(ctx, g, awsapi.IsThrottled, func() (transport.Stream, error) { return open(ctx) })
	if err != nil {
		g.caller.Share.Release(budget.SessionCost)
		return nil, err
	}
	return g.reserved(stream, budget.SessionCost), nil
}

func (g *Grant) reserved(stream transport.Stream, cost int64) transport.Stream {
	return reservedStream{Stream: stream, release: sync.OnceFunc(func() { g.caller.Share.Release(cost) })}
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
