package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A lookup finds instances among those that some of a user's rules cover. Others never make a
// name ambiguous, and their existence changes nothing that the user sees.
type lookup struct {
	cloud  *cloud
	config *config.Config
	rules  policy.Rules
}

// A reading is one way to understand a name.
type reading struct {
	name   string
	scopes []target.Scope
	anyOne bool
}

// readings takes [any.]NAME[.REGION][.ACCOUNT] apart, a label at a time. An instance may be named
// anything, so a label has its meaning only if no instance has it in its name.
func (l lookup) readings(name string) []reading {
	var readings []reading
	scopes := l.rules.Scopes()
	add := func() {
		readings = append(readings, reading{name: name, scopes: scopes})
		if rest, isAny := target.CutAny(name); isAny {
			readings = append(readings, reading{name: rest, scopes: scopes, anyOne: true})
		}
	}
	add()
	for _, narrow := range []func(string, []target.Scope) []target.Scope{l.config.InAccount, l.inRegion} {
		rest, label := target.LastLabel(name)
		if narrowed := narrow(label, scopes); len(narrowed) > 0 {
			name = rest
			scopes = narrowed
			add()
		}
	}
	return readings
}

func (l lookup) inRegion(region string, scopes []target.Scope) []target.Scope {
	return slices.DeleteFunc(slices.Clone(scopes), func(scope target.Scope) bool { return l.regionOf(scope) != region })
}

func (l lookup) regionOf(scope target.Scope) string {
	if scope.Region != "" {
		return scope.Region
	}
	// This cannot fail, because the scope was loaded when the configuration was checked.
	region, _ := l.cloud.region(scope)
	return region
}

// A notCoveredError is for a name that matches only what the rules do not cover.
type notCoveredError struct{ instance string }

func (notCoveredError) Error() string { return "no rule covers the instance" }

func (notCoveredError) Unwrap() error { return target.ErrNotFound }

// find returns the instances to try, the best first. There is just one, unless any will do.
func (l lookup) find(ctx context.Context, name string) ([]match, error) {
	missing := target.ErrNotFound
	for _, reading := range l.readings(target.TrimDomain(name)) {
		survey := l.search(ctx, reading)
		covered := l.covered(survey)
		// An id is one machine wherever it is found. A name might have a second match where we cannot see.
		settled := len(covered) > 0 && (reading.anyOne || target.IsID(reading.name))
		for _, failure := range survey.Failures {
			if !settled && l.rules.In(failure.Scope).MayCover(reading.name) {
				return nil, l.unsearched(failure)
			}
		}
		if len(covered) > 0 {
			return l.choose(ctx, covered, survey.Failures, reading.anyOne)
		}
		if len(survey.Matches) > 0 {
			missing = notCoveredError{survey.Matches[0].ID}
		}
	}
	return nil, missing
}

func (l lookup) search(ctx context.Context, reading reading) resolve.Survey {
	// Once an id has been found, an account that hangs must not hold the login up.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return resolve.SurveyScopes(ctx, reading.scopes,
		func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
			found, err := l.cloud.resolver.Described(ctx, reading.name, scope)
			if err == nil && target.IsID(reading.name) {
				time.AfterFunc(otherScopesGrace, cancel)
			}
			return found, err
		})
}

func (l lookup) covered(survey resolve.Survey) []match {
	var covered []match
	for _, found := range survey.Matches {
		instance := policy.Target(found)
		if rules := l.rules.For(instance); len(rules) > 0 {
			covered = append(covered, match{instance: instance, rules: rules})
		}
	}
	return covered
}

// choose narrows a name's matches to those worth trying.
func (l lookup) choose(ctx context.Context, covered []match, failures []resolve.Failure, anyOne bool) ([]match, error) {
	var targets []target.Target
	accounts := map[string]bool{}
	for _, found := range covered {
		targets = append(targets, found.instance.Target)
		accounts[accountOf(found.instance)] = true
	}
	// Stopping a machine in dev must not send its name to prod.
	if anyOne || len(accounts) == 1 {
		targets = target.PreferRunning(targets)
	}
	if len(targets) > 1 && !anyOne {
		return nil, l.ambiguous(targets)
	}
	if len(targets) > 1 {
		targets = l.cloud.onlineFirst(ctx, targets)
	}
	var chosen []match
	for _, best := range targets[:min(len(targets), maxTries)] {
		found := covered[slices.IndexFunc(covered, func(m match) bool { return m.instance.Identity() == best.Identity() })]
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
func (l lookup) checkRecording(found match, failures []resolve.Failure) error {
	if found.rules.DemandRecording() {
		return nil
	}
	for _, failure := range failures {
		ours := accountOf(found.instance)
		theirs := policy.AccountNumber(failure.Scope)
		sameAccount := ours == theirs || ours == "" || theirs == ""
		sameRegion := l.regionOf(failure.Scope) == l.regionOf(found.instance.Scope)
		seenThere := policy.Target{Target: found.instance.Target, SeenFrom: []target.Scope{failure.Scope}}
		if sameAccount && sameRegion && l.rules.For(seenThere).DemandRecording() {
			return l.unsearched(failure)
		}
	}
	return nil
}

// An ambiguousError names only instances that the user may reach, so they may be shown it.
type ambiguousError struct{ matches []string }

func (e ambiguousError) Error() string {
	const shown = 5
	return fmt.Sprintf("%d instances match, such as %s; use an id, NAME.ACCOUNT, NAME.REGION or any.NAME",
		len(e.matches), strings.Join(e.matches[:min(len(e.matches), shown)], " and "))
}

func (l lookup) ambiguous(targets []target.Target) error {
	var matches []string
	for _, found := range targets {
		matches = append(matches, found.ID+" in "+l.describe(found.Scope))
	}
	return ambiguousError{matches}
}

// An unsearchedError is for one of the user's own scopes, so they may be told which.
type unsearchedError struct {
	place string
	cause error
}

func (e unsearchedError) Error() string { return e.place + ": " + awsapi.Explain(e.cause).Problem }

func (l lookup) unsearched(failure resolve.Failure) unsearchedError {
	return unsearchedError{place: l.describe(failure.Scope), cause: failure.Err}
}

func (l lookup) describe(scope target.Scope) string {
	if account := l.config.AccountName(scope); account != "" {
		return l.regionOf(scope) + " of account " + account
	}
	return l.regionOf(scope)
}

// findAny returns running instances that the rules cover, the best first.
func (l lookup) findAny(ctx context.Context) ([]match, error) {
	survey := resolve.SurveyScopes(ctx, l.rules.Scopes(),
		func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
			var all []target.Target
			for _, rule := range l.rules.In(scope) {
				found, err := l.cloud.running(ctx, scope, rule.Targets)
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

// list returns every instance that the rules cover, and the scopes that may have more.
func (l lookup) list(ctx context.Context) ([]match, []resolve.Failure) {
	survey := resolve.SurveyScopes(ctx, l.rules.Scopes(), l.cloud.list)
	return l.covered(survey), survey.Failures
}
