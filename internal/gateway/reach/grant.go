package reach

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/metrics"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// A Caller is the connection that a session is opened for, with what the session counts against.
type Caller struct {
	User         string
	ConnectionID string
	Share        *budget.Share
	Limits       *limits.Limits
	Metrics      *metrics.Metrics
}

// A Grant is the permission and the means to open one session to an instance.
type Grant struct {
	To         target.Target
	RuleNames  []string
	Request    string // the ids of the approvals that allow it
	AWSAccount string
	Account    string // as the configuration names it
	Region     string
	// SessionID is set by the goroutine that dials, before it shares the grant.
	SessionID string

	rule     *policy.Rule // gives the scope and the transport
	caller   Caller
	services Services
}

// These keep a session's reason within the 256 characters that AWS allows.
const (
	maxUserInReason     = 128
	maxRequestsInReason = 5
)

// Grant returns the way to a matched instance, in the scope of one of its rules.
func (c *Cloud) Grant(cfg *config.Config, caller Caller, allowed Match, rule *policy.Rule) *Grant {
	scope, _ := rule.ScopeFor(allowed.Instance)
	to := allowed.Instance.Target
	to.Scope = scope.AWSScope()
	// This cannot fail, because the scope was loaded when the configuration was checked.
	region, _ := c.region(to.Scope)
	user := policy.Label(caller.User, maxUserInReason)
	reason := fmt.Sprintf("ssm-gatewayd user=%s connection=%s", user, caller.ConnectionID)
	requests := allowed.Rules.Requests()
	if len(requests) > 0 {
		reason += " request=" + strings.Join(requests[:min(len(requests), maxRequestsInReason)], ",")
	}
	return &Grant{
		Request:    strings.Join(requests, ","),
		To:         to,
		RuleNames:  allowed.Rules.Names(),
		AWSAccount: cmp.Or(to.Account, scope.AWSAccount()),
		Account:    cfg.AccountName(to.Scope),
		Region:     region,
		rule:       rule,
		caller:     caller,
		services:   c.ServicesFor(cfg, caller.User, reason, caller.Share),
	}
}

// LogIn logs in to the instance, and counts what the instance sends against the user's budget.
func (g *Grant) LogIn(ctx context.Context, request login.Request, hostKeys login.HostKeyCheck) (*login.Client, error) {
	access := g.access()
	access.HostKeys = func(target.Target, int) login.HostKeyCheck { return hostKeys }
	request.To = g.To
	var inflow *budget.Inflow
	request.Transport = transport.Func(func(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
		stream, err := g.dial(ctx, to, port)
		if err != nil {
			return nil, err
		}
		inflow = budget.NewInflow(stream)
		return meteredStream{Stream: stream, inflow: inflow}, nil
	})
	conn, err := start(ctx, g, g.isStartThrottled, func() (*login.Client, error) { return access.SSH(ctx, request) })
	if err != nil {
		return nil, err
	}
	conn.Conn, conn.Channels, conn.Requests = inflow.Charge(g.caller.Share, conn.Conn, conn.Channels, conn.Requests)
	return conn, nil
}

// Tunnel opens a session to a port of the instance, and pushes any key.
func (g *Grant) Tunnel(ctx context.Context, request login.Request) (*login.Tunnel, error) {
	request.To = g.To
	return start(ctx, g, g.isStartThrottled, func() (*login.Tunnel, error) { return g.access().Tunnel(ctx, request) })
}

// Forward opens a session to a host behind the instance.
func (g *Grant) Forward(ctx context.Context, to ssm.Forwarding) (*forward.Tunnel, error) {
	return start(ctx, g, g.isStartThrottled, func() (*forward.Tunnel, error) {
		began := time.Now()
		tunnel, sessionID, err := g.services.Transport.Forward(ctx, g.To, to)
		// A session may have been opened even if the tunnel then failed.
		if sessionID != "" {
			g.noteSession(sessionID, began)
		}
		return tunnel, err
	})
}

// start calls open, which starts one session, when AWS's quota has room for it. The push of a key belongs
// in open too, so that pushes are paced and no key expires in the queue.
func start[T any](ctx context.Context, g *Grant, isThrottled func(error) bool, open func() (T, error)) (T, error) {
	var opened T
	var openErr error
	limiter := g.caller.Limits
	err := limiter.StartSession(ctx, g.caller.User, limiter.Quota(g.AWSAccount, g.Region), func() bool {
		opened, openErr = open()
		throttled := isThrottled(openErr)
		if throttled {
			g.caller.Metrics.ThrottledStarts.Inc()
		}
		return throttled
	})
	return opened, cmp.Or(err, openErr)
}

// isStartThrottled is false once there is a session, since then AWS throttled some other call.
func (g *Grant) isStartThrottled(err error) bool { return g.SessionID == "" && awsapi.IsThrottled(err) }

func (g *Grant) access() *login.Access {
	return &login.Access{Transport: transport.Func(g.dial), Pusher: g.services.Pusher}
}

func (g *Grant) dial(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	began := time.Now()
	stream, err := g.wayTo(port).Dial(ctx, to, port)
	if err != nil {
		return nil, err
	}
	g.noteSession(stream.ID(), began)
	return stream, nil
}

func (g *Grant) noteSession(id string, began time.Time) {
	g.SessionID = id
	g.caller.Metrics.DialSeconds.Observe(time.Since(began).Seconds())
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
