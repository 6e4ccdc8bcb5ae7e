package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
)

// A Reach is one instance that someone may reach or ask for.
type Reach struct {
	policy.Target
	// Place is its region and account.
	Place string
	// ways is put off, since a page shows only a few.
	ways func() []Grantee
}

// Ways returns what who-can would say of the person there.
func (r Reach) Ways() []Grantee { return r.ways() }

// WhatCan returns the instances that someone may reach or ask for, by name. It takes listings that may be some
// minutes old.
func (site *Site) WhatCan(ctx context.Context, q Question) ([]Reach, error) {
	e := Explanation{User: q.User}
	people, identities, err := site.identify(ctx, &e, q.Groups)
	if err != nil {
		return nil, err
	}
	for _, reason := range e.Reasons {
		site.say("%s", reason)
	}
	lookup := reach.Lookup{Cloud: site.Cloud, Config: site.Config}
	for _, id := range identities {
		lookup.Rules = append(lookup.Rules, people.RulesFor(id.AsIfApproved())...)
	}
	matches, failures, _ := lookup.ListWarm(ctx)
	for _, failure := range failures {
		err = errors.Join(err, fmt.Errorf("cannot list the instances in %s", lookup.Describe(failure.Scope)))
	}
	lookup.Sort(matches)
	reached := make([]Reach, 0, len(matches))
	for _, found := range matches {
		ways := func() (all []Grantee) {
			for _, id := range identities {
				for _, way := range people.waysOf(id, found.Rules, found.Instance, site.Cloud.OwnAccount()) {
					if g := granteeOf("user", id.User, way); !slices.Contains(all, g) {
						all = append(all, g)
					}
				}
			}
			return all
		}
		reached = append(reached, Reach{found.Instance, lookup.Describe(found.Instance.Scope), ways})
	}
	return reached, err
}
