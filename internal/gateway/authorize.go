package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// authorizer finds the instance for a request, and is the only source of a way to reach
// it. It has no state of its own.
type authorizer struct {
	client  *client
	config  currentConfig
	auditor *auditor
	cloud   *cloud
	limits  *limits
	metrics *metrics
}

// A match is an instance, with the rules that allow a request there. There is at least one.
type match struct {
	instance policy.Target
	rules    policy.Rules
}

func (a *authorizer) lookup(rules policy.Rules) lookup {
	return lookup{cloud: a.cloud, config: a.config(), rules: rules}
}

// find resolves a name once, and returns the matches to try. The client gets the same refusal
// whether the instance is missing or forbidden.
func (a *authorizer) find(
	ctx context.Context, about request, name string, rules policy.Rules, refusal string,
) ([]match, error) {
	denied := denial{message: refusal}
	if len(rules) == 0 {
		denied.detail = "no rule grants that account or port"
		return nil, a.auditor.denyWith(about, denied)
	}
	if err := a.awaitTurn(ctx, about); err != nil {
		return nil, err
	}
	matches, err := a.lookup(rules).find(ctx, name)
	if err == nil {
		return matches, nil
	}
	if unsearched, ok := errors.AsType[unsearchedError](err); ok {
		summary := "cannot look the instance up in " + unsearched.place
		if !target.IsID(name) {
			summary += ", where the name may match too; one elsewhere can be reached by its id"
		}
		return nil, a.auditor.failLookup(about, summary, unsearched.cause)
	}
	if forbidden, ok := errors.AsType[notCoveredError](err); ok {
		denied.instance = forbidden.instance
	}
	if errors.Is(err, target.ErrNotFound) {
		denied.detail = err.Error()
	} else {
		denied.message += ": " + err.Error()
	}
	return nil, a.auditor.denyWith(about, denied)
}

// findAny returns running instances that the rules cover, to reach a host behind one.
func (a *authorizer) findAny(ctx context.Context, about request, rules policy.Rules) ([]match, error) {
	if err := a.awaitTurn(ctx, about); err != nil {
		return nil, err
	}
	matches, err := a.lookup(rules).findAny(ctx)
	if err != nil {
		return nil, a.auditor.failLookup(about, "cannot find an instance to go through", err)
	}
	return matches, nil
}

// A notConnectedError is a failure after which another match may work.
type notConnectedError struct{ error }

func (notConnectedError) Is(other error) bool { return other == transport.ErrUnreachable }

// failToReach is the auditor's fail for an attempt of tryEach.
func (a *authorizer) failToReach(about request, summary string, err error) error {
	failure := a.auditor.fail(about, summary, err)
	if transport.IsUnreachable(err) {
		return notConnectedError{failure}
	}
	return failure
}

// tryEach goes on to the next match only if an instance cannot be reached.
func (a *authorizer) tryEach(ctx context.Context, about request, matches []match, attempt func(match) error) error {
	first := true // The lookup has waited for the first one's turn.
	_, err := transport.TryEach(matches, func(next match) error {
		if !first {
			if err := a.awaitTurn(ctx, about); err != nil {
				return err
			}
		}
		first = false
		return attempt(next)
	})
	return err
}

func (a *authorizer) awaitTurn(ctx context.Context, about request) error {
	if err := a.limits.awaitTurn(ctx, a.client.identity.User, a.config().Limits); err != nil {
		return a.auditor.deny(about, err.Error())
	}
	return nil
}

// maxUserInReason keeps a session's reason within the 256 characters that AWS allows.
const maxUserInReason = 128

// grant returns the way to a matched instance, in the scope of one of its rules.
func (a *authorizer) grant(allowed match, rule *policy.Rule) *grant {
	scope, _ := rule.ScopeFor(allowed.instance)
	to := allowed.instance.Target
	to.Scope = scope.AWSScope()
	// This cannot fail, because the scope was loaded when the configuration was checked.
	region, _ := a.cloud.region(to.Scope)

	user := a.client.identity.User
	reason := fmt.Sprintf("ssm-gatewayd user=%s connection=%s", policy.Label(user, maxUserInReason), a.client.connectionID)
	awsAccount := cmp.Or(to.Account, scope.AWSAccount())
	return &grant{
		to:          to,
		rule:        rule,
		ruleNames:   allowed.rules.Names(),
		awsAccount:  awsAccount,
		region:      region,
		services:    a.cloud.servicesFor(a.config(), user, reason, a.client.account),
		dialSeconds: a.metrics.dialSeconds,
		account:     a.client.account,
		starter:     a.starter(awsAccount, region),
	}
}

// A grant is the permission and the means to open one session to an instance.
type grant struct {
	to          target.Target
	rule        *policy.Rule // gives the scope and the transport
	ruleNames   []string
	awsAccount  string
	region      string
	services    services
	dialSeconds prometheus.Observer
	account     *budget.Share
	starter     starter

	// sessionID is set by the goroutine that dials, before it shares the grant.
	sessionID string
}

func (g *grant) describe(event *audit.Event) {
	event.Rules = g.ruleNames
	event.AWSAccount = g.awsAccount
	event.Region = g.region
	event.Instance = g.to.ID
	event.InstanceName = g.to.Tags["Name"]
	event.SSMSession = g.sessionID
}

func (g *grant) access() *login.Access {
	return &login.Access{Transport: transport.Func(g.dial), Pusher: g.services.pusher}
}

func (g *grant) dial(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	began := time.Now()
	stream, err := g.wayTo(port).Dial(ctx, to, port)
	if err != nil {
		return nil, err
	}
	g.noteSession(stream.ID(), began)
	return stream, nil
}

func (g *grant) forward(ctx context.Context, to ssm.Forwarding) (*forward.Tunnel, error) {
	began := time.Now()
	tunnel, sessionID, err := g.services.transport.Forward(ctx, g.to, to)
	// A session may have been opened even if the tunnel then failed.
	if sessionID != "" {
		g.noteSession(sessionID, began)
	}
	return tunnel, err
}

func (g *grant) noteSession(id string, began time.Time) {
	g.sessionID = id
	g.dialSeconds.Observe(time.Since(began).Seconds())
}
