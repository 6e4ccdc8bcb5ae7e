package operate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// A population is who is known at one moment.
type population struct {
	*policy.Policy
	signIns  []auth.Listed
	requests []approval.Request
	identify func(policy.Behind) policy.Behind
}

// identifier finds, as a connection would, which instance a host is.
func (site *Site) identifier(ctx context.Context) func(policy.Behind) policy.Behind {
	return func(behind policy.Behind) policy.Behind { return site.Cloud.Identify(ctx, site.Config, behind) }
}

func populationNow(ctx context.Context, site *Site) (population, error) {
	ledger := approval.NewLedger(site.Records)
	ledgerErr := ledger.Refresh(ctx)
	signIns, err := auth.List(ctx, site.Records)
	return population{&site.Config.Policy, signIns, ledger.Open(), site.identifier(ctx)}, errors.Join(err, ledgerErr)
}

// identities returns, by user, each way in which someone is known to be able to prove who they are.
func (p population) identities() map[string][]policy.Identity {
	now, known := p.Now(), map[string][]policy.Identity{}
	approvals := map[string][]policy.Approval{}
	for _, r := range p.requests {
		if !r.Approved.IsZero() && !r.Approved.After(now) {
			approvals[r.Asked.User] = append(approvals[r.Asked.User], r.Approval())
		}
	}
	add := func(id policy.Identity) {
		id.Approvals = func() []policy.Approval { return approvals[id.User] }
		known[id.User] = append(known[id.User], id)
	}
	for _, listed := range p.signIns {
		id, err := p.IdentifySignedIn(nil, listed.SignIn, now)
		isRevoked := slices.ContainsFunc(p.RevokedKeys, func(key value.Key) bool {
			return policy.Identity{Key: key.PublicKey}.Fingerprint() == listed.Key
		})
		if err == nil && !listed.Unsigned && !isRevoked {
			add(id)
		}
	}
	// Whoever has an approval may come back with the groups that they asked with.
	signedIn := maps.Clone(known)
	for _, r := range p.requests {
		user := r.Asked.User
		if approvals[user] != nil && signedIn[user] == nil && !p.IsWorkload(user) && p.MayBeVouchedFor(user) {
			add(policy.Identity{User: user, Groups: r.Vouched})
		}
	}
	names := slices.Collect(maps.Keys(p.Users))
	for _, rule := range p.Rules {
		names = append(names, rule.Users...)
	}
	for _, workload := range p.Workloads {
		names = append(names, workload.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if p.HasOwnProof(name) || known[name] == nil && p.MayBeVouchedFor(name) {
			add(policy.Identity{User: name})
		}
	}
	return known
}

func (p population) grantees(instance policy.Target, ownAccount string) (rows []Grantee) {
	covering := p.AllRules().For(instance)
	for name, identities := range p.identities() {
		kind := "user"
		if p.IsWorkload(name) {
			kind = "workload"
		}
		for _, id := range identities {
			for _, way := range p.waysOf(id, covering, instance, ownAccount) {
				rows = append(rows, granteeOf(kind, name, way))
			}
		}
	}
	var denies []string
	for i := range p.Deny {
		denies = append(denies, policy.Denies{&p.Deny[i]}.Covering(instance.Target)...)
	}
	var groups []string
	for _, rule := range covering {
		groups = append(groups, rule.Groups...)
	}
	slices.Sort(groups)
	for _, group := range slices.Compact(groups) {
		for _, way := range p.waysOf(policy.Identity{Groups: []string{group}}, covering, instance, ownAccount) {
			row := granteeOf("group", group, way)
			row.Except = strings.Join(denies, " or ")
			rows = append(rows, row)
		}
	}
	return rows
}

// waysOf leaves out what needs a sign-in, for someone who cannot sign in, and the hosts that are denied.
func (p population) waysOf(
	id policy.Identity, covering policy.Rules, instance policy.Target, account string,
) policy.Ways {
	groups := p.GroupsOf(id)
	if !slices.ContainsFunc(covering, func(r *policy.Rule) bool { return r.Names(id.User, groups) }) {
		return nil
	}
	return p.Ways(id, instance, account).Where(func(w policy.Way) bool {
		if behind := (policy.Behind{Host: w.Host, Port: w.Port}); behind.CanBeSearchedFor() && p.DeniesFor(id) != nil &&
			p.DeniesBehind(id.AsIfApproved(), p.identify(behind)) {
			return false
		}
		return w.Rule.SignedInWithin == 0 || p.CanSignIn(id.User) || id.User == ""
	})
}

func whoCanNow(ctx context.Context, site *Site, instance policy.Target) ([]Grantee, error) {
	people, err := populationNow(ctx, site)
	return people.grantees(instance, site.Cloud.OwnAccount()), err
}
