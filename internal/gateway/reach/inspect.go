package reach

import (
	"context"
	"errors"
	"fmt"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Identify adds the instances, in any account, that a host may be.
func (c *Cloud) Identify(ctx context.Context, cfg *config.Config, behind policy.Behind) policy.Behind {
	survey := resolve.SurveyScopes(ctx, cfg.AllScopes(), c.list)
	behind.Searched = len(survey.Failures) == 0
	for _, found := range survey.Matches {
		if behind.MayBe(found.Target) {
			behind.Machines = append(behind.Machines, found.Target)
		}
	}
	return behind
}

// Inspect returns the one instance that a name means among all that the gateway can see, with every scope that sees it.
// It fails if any scope does, since a rule there might cover the instance, and for a stopped namesake, which the name
// may mean to some users.
func (c *Cloud) Inspect(ctx context.Context, cfg *config.Config, name string) (policy.Target, error) {
	lookup := Lookup{Cloud: c, Config: cfg, Rules: policy.Rules{cfg.Everywhere()}, countsStopped: true}
	matches, err := lookup.Find(ctx, name)
	if errors.Is(err, target.ErrNotFound) || len(matches) > 1 {
		err = fmt.Errorf("%.100q is not exactly one instance in the accounts and regions of the configuration", name)
	}
	if err != nil {
		return policy.Target{}, err
	}
	found := matches[0].Instance
	survey := resolve.SurveyScopes(ctx, lookup.Rules.Scopes(),
		func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
			return c.Resolver.Described(ctx, found.ID, scope)
		})
	if len(survey.Failures) > 0 {
		return policy.Target{}, lookup.unsearched(survey.Failures[0])
	}
	for _, again := range survey.Matches {
		if again.Identity() == found.Identity() {
			found.SeenFrom = again.SeenFrom
		}
	}
	if c.OwnAccount() == "" {
		_ = c.CheckCredentials(ctx, cfg) // A running gateway may not know its account either.
	}
	return found, nil
}
