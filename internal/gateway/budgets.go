package gateway

import (
	"context"
	"net"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// These are about what each takes while it is idle. BenchmarkGatewayIdle compares their sum with the truth.
const (
	connectionCost = 48 << 10
	ssmSessionCost = 96 << 10
	channelCost    = 40 << 10
)

func budgetLimits(cfg *config.Config) budget.Limits {
	sizes := cfg.Limits.Budget
	return budget.Limits{
		Memory:        int64(sizes.Memory),
		MemoryPerUser: int64(sizes.MemoryPerUser),
		Spool:         int64(sizes.Spool),
		SpoolPerUser:  int64(sizes.SpoolPerUser),
	}
}

// meterSocket wraps the socket of a client that has yet to authenticate.
func meterSocket(socket net.Conn) *budget.Inflow {
	inflow := budget.NewInflow(socket)
	inflow.EndIfStalled = true
	return inflow
}

// openAccount counts all that the client sends from now on against its user's budget.
func (c *client) openAccount(ledger *budget.Pool, life *lifetime) {
	c.account = ledger.Open(c.identity.User, life.end)
	c.inflow.Charge(c.account)
	c.conn.Conn, c.channels, c.requests = c.inflow.Watch(c.conn.Conn, c.channels, c.requests, c.account.Closed())
}

// cost is the fixed cost of the connection. A login has one SSM session for all its channels.
func (c *client) cost() int64 {
	if c.wantsLogin() {
		return connectionCost + ssmSessionCost
	}
	return connectionCost
}

// costOfChannel is the fixed cost of a channel that was opened with a payload.
func (c *client) costOfChannel(payload []byte) int64 {
	if c.wantsLogin() {
		return channelCost + int64(len(payload))
	}
	return channelCost + ssmSessionCost + int64(len(payload))
}

// logIn logs in to the instance in the user's turn, and counts what the instance sends against their budget.
func (g *grant) logIn(ctx context.Context, access *login.Access, request login.Request) (*login.Client, error) {
	var inflow *budget.Inflow
	request.Transport = transport.Func(func(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
		stream, err := access.Transport.Dial(ctx, to, port)
		if err != nil {
			return nil, err
		}
		inflow = budget.NewInflow(stream)
		return meteredStream{Stream: stream, inflow: inflow}, nil
	})
	conn, err := inTurn(ctx, g, func(ctx context.Context) (*login.Client, error) { return access.SSH(ctx, request) })
	if err != nil {
		return nil, err
	}
	inflow.Charge(g.account)
	conn.Conn, conn.Channels, conn.Requests = inflow.Watch(conn.Conn, conn.Channels, conn.Requests, g.account.Closed())
	return conn, nil
}

// A meteredStream is a stream that is used through its inflow.
type meteredStream struct {
	transport.Stream
	inflow *budget.Inflow
}

func (s meteredStream) Read(p []byte) (int, error) { return s.inflow.Read(p) }

func (s meteredStream) Write(p []byte) (int, error) { return s.inflow.Write(p) }

func (s meteredStream) Close() error { return s.inflow.Close() }

func (s meteredStream) Abort() {
	s.Stream.Abort()
	_ = s.inflow.Close()
}

func (g *Gateway) probeBudget() (string, error) {
	if err := g.limits.budget.Exhausted(); err != nil {
		return err.Error(), nil
	}
	return "", nil
}
