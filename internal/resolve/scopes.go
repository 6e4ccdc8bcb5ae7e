package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Match is a target, with every scope from which it was seen.
type Match struct {
	target.Target
	SeenFrom []target.Scope
}

// inRegions searches each of the query's regions. A failure in one fails the search, since that region might have
// had a second match. An id is not looked up, so it stays in the first region.
func inRegions(ctx context.Context, source Source, query target.Query) ([]target.Target, error) {
	scopes := query.Scopes()
	if len(scopes) == 1 || target.IsID(query.Name) {
		query.Scope = scopes[0]
		return source.Matches(ctx, query)
	}
	searching, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	found, errs := askAll(searching, scopes, func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
		inScope := query
		inScope.Scope, inScope.Regions = scope, nil
		found, err := source.Matches(ctx, inScope)
		if isFailure(err) {
			fail(fmt.Errorf("in %s: %w", scope.Region, err))
		}
		return found, err
	})
	if err := context.Cause(searching); err != nil {
		return nil, err
	}
	var targets []target.Target
	for _, match := range merge(found) {
		targets = append(targets, match.Target)
	}
	if len(targets) == 0 {
		return nil, fmt.Errorf("%w in any of %s", bestNotFound(errs), strings.Join(query.Regions, ", "))
	}
	return targets, nil
}

// Described returns what a name or an asg:NAME stands for in one scope, with facts even for an id.
func (r Resolver) Described(ctx context.Context, name string, scope target.Scope) ([]target.Target, error) {
	query := target.Query{Name: name, Scope: scope}
	found, err := r.Matches(ctx, query)
	groups := r.Kinds[GroupPrefix]
	if errors.Is(err, target.ErrNotFound) && groups != nil && strings.HasPrefix(strings.ToLower(name), GroupPrefix) {
		found, err = groups.Matches(ctx, query)
	}
	if err == nil && !found[0].LookedUp {
		found[0], err = r.Describe(ctx, found[0])
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// A Survey is what several scopes hold, as far as they answered.
type Survey struct {
	Matches  []Match
	Failures []Failure
}

// A Failure is a scope that could not be searched in full.
type Failure struct {
	Scope target.Scope
	Err   error
}

// A Finder returns the targets in one scope.
type Finder func(context.Context, target.Scope) ([]target.Target, error)

// askAll runs find in every scope at once, and returns the results in the scopes' order. It does not wait for
// a scope that ignores the end of ctx, whose error is then the cause of ctx.
func askAll(ctx context.Context, scopes []target.Scope, find Finder) ([][]target.Target, []error) {
	type answer struct {
		index int
		found []target.Target
		err   error
	}
	answers := make(chan answer, len(scopes))
	for i, scope := range scopes {
		go func() {
			found, err := find(ctx, scope)
			answers <- answer{i, found, err}
		}()
	}
	found := make([][]target.Target, len(scopes))
	errs := make([]error, len(scopes))
	answered := make([]bool, len(scopes))
	for range scopes {
		select {
		case next := <-answers:
			found[next.index], errs[next.index], answered[next.index] = next.found, next.err, true
		case <-ctx.Done():
		}
	}
	for i := range scopes {
		if !answered[i] {
			errs[i] = context.Cause(ctx)
		}
	}
	return found, errs
}

// isFailure reports whether a scope could not be searched, as opposed to having no match.
func isFailure(err error) bool { return err != nil && !errors.Is(err, target.ErrNotFound) }

// SurveyScopes runs find in every scope at once. A failure in one does not stop the others.
func SurveyScopes(ctx context.Context, scopes []target.Scope, find Finder) Survey {
	found, errs := askAll(ctx, scopes, find)
	survey := Survey{Matches: merge(found)}
	for i, err := range errs {
		if isFailure(err) {
			survey.Failures = append(survey.Failures, Failure{Scope: scopes[i], Err: err})
		}
	}
	return survey
}

// merge returns each target once.
func merge(found [][]target.Target) []Match {
	var matches []Match
	positions := map[target.Identity]int{}
	for _, seen := range slices.Concat(found...) {
		key := seen.Identity()
		position, known := positions[key]
		if !known {
			position = len(matches)
			positions[key] = position
			matches = append(matches, Match{Target: seen})
		}
		matches[position].SeenFrom = append(matches[position].SeenFrom, seen.Scope)
	}
	return matches
}
