package access

import (
	"context"
	"errors"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

func (c *Connection) lookup(rules policy.Rules) reach.Lookup {
	return reach.Lookup{Cloud: c.manager.Cloud, Config: c.Config(), Rules: rules}
}

// rulesOf returns the rules that could allow a request, for one identity or another.
type rulesOf func(policy.Identity) policy.Rules

// find resolves a name once, and returns the matches to try. The client gets the same refusal
// whether the instance is missing or forbidden.
func (c *Connection) find(
	ctx context.Context, about Request, name string, wanted rulesOf, denied denial,
) ([]reach.Match, error) {
	rules := wanted(c.Identity)
	lacking := func() policy.Rules { return wanted(c.AsIfApproved()).Where(c.isConditional) }
	if len(rules) == 0 && len(lacking()) == 0 {
		denied.detail = "no rule grants that OS user or port"
		return nil, c.denyWith(about, denied)
	}
	if err := c.awaitSessionRate(ctx, about); err != nil {
		return nil, err
	}
	matches, err := c.lookup(rules).Find(ctx, name)
	if err == nil {
		return matches, c.checkApprovals(about, matches)
	}
	if unsearched, ok := errors.AsType[reach.UnsearchedError](err); ok {
		summary := "cannot look the instance up in " + unsearched.Place
		if !target.IsID(name) {
			summary += ", where the name may match too; one elsewhere can be reached by its id"
		}
		return nil, c.FailQuietly(about, summary, unsearched.Cause)
	}
	if forbidden, ok := errors.AsType[reach.NotCoveredError](err); ok {
		denied.instance = forbidden.Instance
	}
	if errors.Is(err, target.ErrNotFound) {
		denied.detail = err.Error()
		c.addRemedies(ctx, &denied, name, lacking())
	} else {
		denied.message += ": " + err.Error()
	}
	return nil, c.denyWith(about, denied)
}

// findAny returns running instances that the rules cover, to reach a host behind one.
func (c *Connection) findAny(ctx context.Context, about Request, rules policy.Rules) ([]reach.Match, error) {
	if err := c.awaitSessionRate(ctx, about); err != nil {
		return nil, err
	}
	matches, err := c.lookup(rules).FindAny(ctx)
	if err != nil {
		return nil, c.FailQuietly(about, "cannot find an instance to go through", err)
	}
	return matches, c.checkApprovals(about, matches)
}

// An unreachableError is a failure after which another match may work.
type unreachableError struct{ error }

func (unreachableError) Is(other error) bool { return other == transport.ErrUnreachable }

// failToReach is Fail for an attempt of tryEach.
func (c *Connection) failToReach(about Request, summary string, err error) error {
	failure := c.Fail(about, summary, err)
	if transport.IsUnreachable(err) {
		return unreachableError{failure}
	}
	return failure
}

// tryEach goes on to the next match only if an instance cannot be reached.
func (c *Connection) tryEach(
	ctx context.Context, about Request, matches []reach.Match, attempt func(reach.Match) error,
) error {
	first := true // The lookup has waited for the first one.
	_, err := transport.TryEach(matches, func(next reach.Match) error {
		if !first {
			if err := c.awaitSessionRate(ctx, about); err != nil {
				return err
			}
		}
		first = false
		return attempt(next)
	})
	return err
}

func (c *Connection) awaitSessionRate(ctx context.Context, about Request) error {
	if err := c.manager.Limits.AwaitSessionRate(ctx, c.User); err != nil {
		return c.Deny(about, err.Error())
	}
	return nil
}

func (c *Connection) grant(allowed reach.Match, rule *policy.Rule) *reach.Grant {
	m := c.manager
	c.useApprovals(allowed.Rules.Requests())
	caller := reach.Caller{User: c.User, ConnectionID: c.ID, Share: c.Share, Limits: m.Limits, Metrics: m.Metrics}
	return m.Cloud.Grant(c.Config(), caller, allowed, rule)
}
