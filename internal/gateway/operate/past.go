package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// whoCould joins the answers for each configuration and each approval that was in force within a day, or at a moment.
func whoCould(ctx context.Context, site *Site, instance policy.Target, at string) (rows []Grantee, _ error) {
	var from, until time.Time
	if err := cmp.Or(moment{&from, false}.Set(at), moment{&until, true}.Set(at)); err != nil {
		return nil, err
	}
	if from.After(time.Now()) {
		return nil, fmt.Errorf("%s has not come yet", at)
	}
	changes, err := history.Changes(ctx, site.Records)
	if err != nil {
		return nil, err
	}
	requests, err := approval.NewLedger(site.Records).Read(ctx, from, until.Add(policy.MaxApproval))
	if err != nil {
		return nil, err
	}
	if until.Equal(from) {
		until = until.Add(time.Nanosecond)
	}
	spans := spansOf(changes, from, until)
	if len(spans) == 0 {
		return nil, fmt.Errorf("the store has no configuration from %s or before", at)
	}
	for _, span := range spans {
		text, err := history.ConfigText(ctx, site.Records, span.digest)
		if err != nil {
			return nil, err
		}
		past, err := config.Parse([]byte(text))
		if err != nil {
			return nil, fmt.Errorf("the configuration %s of that time: %w", shortDigest(span.digest), err)
		}
		seen, account := asSeenBy(past, instance, site.Cloud.OwnAccount()), site.Cloud.OwnAccount()
		// Access grows only at an approval, and where a rule that recorded someone expires.
		moments := []time.Time{span.from}
		for _, rule := range past.AllRules() {
			if span.has(rule.Expires.At) && (policy.Rules{rule}).DemandRecording() {
				moments = append(moments, rule.Expires.At)
			}
		}
		for _, at := range moments {
			rows = append(rows, population{past.AsOf(at), nil, requests, site.identifier(ctx)}.grantees(seen, account)...)
		}
		for _, r := range requests {
			if span.has(r.Approved) {
				then := population{past.AsOf(r.Approved), nil, []approval.Request{r}, site.identifier(ctx)}
				rows = append(rows, slices.DeleteFunc(then.grantees(seen, account),
					func(g Grantee) bool { return g.Name != r.Asked.User })...)
			}
		}
	}
	return rows, nil
}

// A span is a time in which one configuration was in force.
type span struct {
	digest      string
	from, until time.Time
}

func (s span) has(moment time.Time) bool { return moment.After(s.from) && moment.Before(s.until) }

func spansOf(changes []history.Change, from, until time.Time) (spans []span) {
	changes = slices.CompactFunc(changes, func(a, b history.Change) bool { return a.Digest == b.Digest })
	for i, change := range changes {
		s := span{change.Digest, from, until}
		if change.Time.After(from) {
			s.from = change.Time
		}
		if i+1 < len(changes) && changes[i+1].Time.Before(until) {
			s.until = changes[i+1].Time
		}
		if s.from.Before(s.until) {
			spans = append(spans, s)
		}
	}
	return spans
}

// asSeenBy goes by account and region, since an earlier configuration may have had other roles.
func asSeenBy(past *config.Config, instance policy.Target, ownAccount string) policy.Target {
	seen := policy.Target{Target: instance.Target}
	for _, scope := range past.AllScopes() {
		isInAccount := instance.Account != "" && cmp.Or(policy.AccountNumber(scope), ownAccount) == instance.Account
		if slices.ContainsFunc(instance.SeenFrom, func(today target.Scope) bool {
			isInRegion := scope.Region == today.Region || scope.Region == "" || scope.Region == instance.Region
			return isInRegion && (isInAccount || scope.Role == today.Role)
		}) {
			seen.SeenFrom = append(seen.SeenFrom, scope)
		}
	}
	return seen
}
