package reach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Match is an instance, with the rules that allow a request there. There is at least one.
type Match struct {
	Instance policy.Target
	Rules    policy.Rules
}

// A Lookup finds instances among those that some of a user's rules cover. Others never make a
// name ambiguous, and their existence changes nothing that the user sees.
type Lookup struct {
	Cloud  *Cloud
	Config *config.Config
	Rules  policy.Rules

	// countsStopped makes a stopped namesake ambiguous too.
	countsStopped bool
}

// A reading is one way to understand a name.
type reading struct {
	name   string
	scopes []target.Scope
	anyOne bool
}

// readings takes [any.]NAME[.REGION][.ACCOUNT] apart, a label at a time. An instance may be named
// anything, so a label has its meaning only if no instance has it in its name.
func (l Lookup) readings(name string) []reading {
	var readings []reading
	scopes := l.Rules.Scopes()
	add := func() {
		readings = append(readings, reading{name: name, scopes: scopes})
		if rest, isAny := target.CutAny(name); isAny {
			readings = append(readings, reading{name: rest, scopes: scopes, anyOne: true})
		}
	}
	add()
	for _, narrow := range []func(string, []target.Scope) []target.Scope{l.Config.InAccount, l.inRegion} {
		rest, label := target.LastLabel(name)
		if narrowed := narrow(label, scopes); len(narrowed) > 0 {
			name = rest
			scopes = narrowed
			add()
		}
	}
	return readings
}

func (l Lookup) inRegion(region string, scopes []target.Scope) []target.Scope {
	return slices.DeleteFunc(slices.Clone(scopes), func(scope target.Scope) bool { return l.RegionOf(scope) != region })
}

// RegionOf returns the region in effect in a scope.
func (l Lookup) RegionOf(scope target.Scope) string {
	if scope.Region != "" {
		return scope.Region
	}
	// This cannot fail, because the scope was loaded when the configuration was checked.
	region, _ := l.Cloud.region(scope)
	return region
}

// A NotCoveredError is for a name that matches only what the rules do not cover.
type NotCoveredError struct{ Instance string }

func (NotCoveredError) Error() string { return "no rule covers the instance" }

func (NotCoveredError) Unwrap() error { return target.ErrNotFound }

// Find returns the instances to try, the best first. There is just one, unless any will do.
func (l Lookup) Find(ctx context.Context, name string) ([]Match, error) {
	missing := target.ErrNotFound
	for _, reading := range l.readings(target.TrimDomain(name)) {
		survey := l.search(ctx, reading)
		covered := l.covered(survey)
		// An id is one machine wherever it is found. A name might have a second match in a scope that failed.
		settled := len(covered) > 0 && (reading.anyOne || target.IsID(reading.name))
		for _, failure := range survey.Failures {
			if !settled && l.Rules.In(failure.Scope).MayCover(reading.name) {
				return nil, l.unsearched(failure)
			}
		}
		if len(covered) > 0 {
			return l.choose(ctx, covered, survey.Failures, reading.anyOne)
		}
		if len(survey.Matches) > 0 {
			missing = NotCoveredError{survey.Matches[0].ID}
		}
	}
	return nil, missing
}

// otherScopesGrace is how long other accounts may take once one has an id. They can only add
// rules that reach the same account through another role.
const otherScopesGrace = 3 * time.Second

func (l Lookup) search(ctx context.Context, reading reading) resolve.Survey {
	// Once an id has been found, an account that hangs must not hold the login up.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return resolve.SurveyScopes(ctx, reading.scopes,
		func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
			found, err := l.Cloud.Resolver.Described(ctx, reading.name, scope)
			if err == nil && target.IsID(reading.name) {
				time.AfterFunc(otherScopesGrace, cancel)
			}
			return found, err
		})
}

func (l Lookup) covered(survey resolve.Survey) []Match {
	var covered []Match
	for _, found := range survey.Matches {
		instance := policy.Target(found)
		if rules := l.Rules.For(instance); len(rules) > 0 {
			covered = append(covered, Match{Instance: instance, Rules: rules})
		}
	}
	return covered
}

// choose narrows a name's matches to those worth trying.
func (l Lookup) choose(ctx context.Context, covered []Match, failures []resolve.Failure, anyOne bool) ([]Match, error) {
	var targets []target.Target
	accounts := map[string]bool{}
	for _, found := range covered {
		targets = append(targets, found.Instance.Target)
		accounts[accountOf(found.Instance)] = true
	}
	// Stopping a machine in dev must not send its name to prod.
	if anyOne || len(accounts) == 1 && !l.countsStopped {
		targets = target.PreferRunning(targets)
	}
	if len(targets) > 1 && !anyOne {
		return nil, l.ambiguous(targets)
	}
	if len(targets) > 1 {
		targets = l.Cloud.onlineFirst(ctx, targets)
	}
	var chosen []Match
	for _, best := range targets[:min(len(targets), maxTries)] {
		found := covered[slices.IndexFunc(covered, func(m Match) bool { return m.Instance.Identity() == best.Identity() })]
		if err := l.checkRecording(found, failures); err != nil {
			return nil, err
		}
		chosen = append(chosen, found)
	}
	return chosen, nil
}

// maxTries bounds the sessions that one request may start.
const maxTries = 5

// accountOf is empty for a node outside EC2 in the gateway's own account.
func accountOf(instance policy.Target) string {
	return cmp.Or(instance.Account, policy.AccountNumber(instance.Scope))
}

// checkRecording refuses an instance whose recording may be demanded by a rule in a scope that failed,
// as when one account is reached through two roles.
func (l Lookup) checkRecording(found Match, failures []resolve.Failure) error {
	if found.Rules.DemandRecording() {
		return nil
	}
	for _, failure := range failures {
		ours := accountOf(found.Instance)
		theirs := policy.AccountNumber(failure.Scope)
		sameAccount := ours == theirs || ours == "" || theirs == ""
		sameRegion := l.RegionOf(failure.Scope) == l.RegionOf(found.Instance.Scope)
		seenThere := policy.Target{Target: found.Instance.Target, SeenFrom: []target.Scope{failure.Scope}}
		if sameAccount && sameRegion && l.Rules.For(seenThere).DemandRecording() {
			return l.unsearched(failure)
		}
	}
	return nil
}

// An AmbiguousError names only instances that the user may reach, so they may be shown it.
type AmbiguousError struct{ matches []string }

func (e AmbiguousError) Error() string {
	const shown = 5
	return fmt.Sprintf("%d instances match, such as %s; use an id, NAME.ACCOUNT, NAME.REGION or any.NAME",
		len(e.matches), strings.Join(e.matches[:min(len(e.matches), shown)], " and "))
}

func (l Lookup) ambiguous(targets []target.Target) error {
	var matches []string
	for _, found := range targets {
		matches = append(matches, found.ID+" in "+l.Describe(found.Scope))
	}
	return AmbiguousError{matches}
}

// An UnsearchedError reports a scope whose search failed. It is one of the user's own, so they may be told which.
type UnsearchedError struct {
	Place string
	Cause error
}

func (e UnsearchedError) Error() string { return e.Place + ": " + awsapi.Explain(e.Cause).Problem }

func (l Lookup) unsearched(failure resolve.Failure) UnsearchedError {
	return UnsearchedError{Place: l.Describe(failure.Scope), Cause: failure.Err}
}

// Describe names a scope for a user.
func (l Lookup) Describe(scope target.Scope) string {
	if account := l.Config.AccountName(scope); account != "" {
		return l.RegionOf(scope) + " of account " + account
	}
	return l.RegionOf(scope)
}

// FindAny returns running instances that the rules cover, the best first.
func (l Lookup) FindAny(ctx context.Context) ([]Match, error) {
	survey := resolve.SurveyScopes(ctx, l.Rules.Scopes(),
		func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
			var all []target.Target
			for _, rule := range l.Rules.In(scope) {
				found, err := l.Cloud.running(ctx, scope, rule.Targets)
				if err != nil {
					return nil, err
				}
				all = append(all, found...)
			}
			return all, nil
		})
	// One host's name may mean another server in each account, so a failure must not change the account.
	if len(survey.Failures) > 0 {
		return nil, l.unsearched(survey.Failures[0])
	}
	covered := l.covered(survey)
	if len(covered) == 0 {
		return nil, errors.New("none of the rule's instances is running")
	}
	return covered[:min(len(covered), maxTries)], nil
}

// List returns every instance that the rules cover, and the scopes that may have more.
func (l Lookup) List(ctx context.Context) ([]Match, []resolve.Failure) {
	survey := resolve.SurveyScopes(ctx, l.Rules.Scopes(), l.Cloud.list)
	return l.covered(survey), survey.Failures
}

// ListWarm is List from the listings that [Cloud.Warm] has made, which decide no access. It also returns the time of
// the oldest.
func (l Lookup) ListWarm(ctx context.Context) (_ []Match, _ []resolve.Failure, asOf time.Time) {
	var mu sync.Mutex // guards oldest
	oldest := time.Now()
	survey := resolve.SurveyScopes(ctx, l.Rules.Scopes(),
		func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
			instances, at, err := l.Cloud.listWarm(ctx, scope)
			mu.Lock()
			defer mu.Unlock()
			if at.Before(oldest) {
				oldest = at
			}
			return instances, err
		})
	mu.Lock()
	defer mu.Unlock()
	return l.covered(survey), survey.Failures, oldest
}

// Sort orders matches by name, and namesakes by where they are.
func (l Lookup) Sort(matches []Match) {
	type key struct {
		name, place, id string
		at              int
	}
	keys, places := make([]key, len(matches)), map[target.Scope]string{}
	for i := range matches {
		instance := &matches[i].Instance
		if places[instance.Scope] == "" {
			places[instance.Scope] = l.Config.AccountName(instance.Scope) + " " + l.RegionOf(instance.Scope)
		}
		keys[i] = key{strings.ToLower(instance.Name), places[instance.Scope], instance.ID, i}
	}
	slices.SortFunc(keys, func(a, b key) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.place, b.place), strings.Compare(a.id, b.id))
	})
	unsorted := slices.Clone(matches)
	for i, k := range keys {
		matches[i] = unsorted[k.at]
	}
}
