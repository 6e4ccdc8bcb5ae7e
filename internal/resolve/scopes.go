package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Match is a target, with every scope from which it was seen.
type Match struct {
	target.Target
	SeenFrom []target.Scope
}

// inRegions looks in each of the query's regions. An id is not looked up, so it stays in the first.
func inRegions(ctx context.Context, source Source, query target.Query) ([]target.Target, error) {
	scopes := query.Scopes()
	if len(scopes) == 1 || target.IsID(query.Name) {
		query.Scope = scopes[0]
		return source.Matches(ctx, query)
	}
	matches, err := search(ctx, scopes, func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
		inScope := query
		inScope.Scope = scope
		inScope.Regions = nil
		found, err := source.Matches(ctx, inScope)
		if err != nil && !errors.Is(err, target.ErrNotFound) {
			return nil, fmt.Errorf("in %s: %w", scope.Region, err)
		}
		return found, err
	})
	if errors.Is(err, target.ErrNotFound) {
		return nil, fmt.Errorf("%w in any of %s", err, strings.Join(query.Regions, ", "))
	}
	var targets []target.Target
	for _, match := range matches {
		targets = append(targets, match.Target)
	}
	return targets, err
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

// SurveyScopes runs find in every scope at once. One that fails does not stop the others.
func SurveyScopes(
	ctx context.Context, scopes []target.Scope, find func(context.Context, target.Scope) ([]target.Target, error),
) Survey {
	found := make([][]target.Target, len(scopes))
	errs := make([]error, len(scopes))
	var searches sync.WaitGroup
	for i, scope := range scopes {
		searches.Go(func() { found[i], errs[i] = find(ctx, scope) })
	}
	searches.Wait()

	survey := Survey{Matches: merge(found)}
	for i, err := range errs {
		if err != nil && !errors.Is(err, target.ErrNotFound) {
			survey.Failures = append(survey.Failures, Failure{Scope: scopes[i], Err: err})
		}
	}
	return survey
}

// search runs find in every scope, and merges what they see. If one fails, all fails,
// since it might have held a second match. If none has a match, the most telling error says so.
func search(
	ctx context.Context, scopes []target.Scope, find func(context.Context, target.Scope) ([]target.Target, error),
) ([]Match, error) {
	found := make([][]target.Target, len(scopes))
	notFound := make([]error, len(scopes))
	searches, ctx := errgroup.WithContext(ctx)
	for i, scope := range scopes {
		searches.Go(func() error {
			targets, err := find(ctx, scope)
			if !errors.Is(err, target.ErrNotFound) {
				found[i] = targets
				return err
			}
			notFound[i] = err
			return nil
		})
	}
	if err := searches.Wait(); err != nil {
		return nil, err
	}

	matches := merge(found)
	if len(matches) == 0 {
		return nil, mostTelling(notFound)
	}
	return matches, nil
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
