package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A reading is one way to understand a word, and what it then matches. An instance may be named anything, so a
// word with a region, a suffix, any. or a prefix such as asg: has several.
type reading struct {
	query  target.Query
	source Source
	// mayBeDenied ignores a denial when an ecs: name is tried as a Name tag. ECS users need no access to EC2.
	mayBeDenied bool

	matches []target.Target
	absence error // why there are no matches
}

// read returns the matches of a query, and the reading that has them.
func (r Resolver) read(ctx context.Context, query target.Query) ([]target.Target, target.Query, error) {
	queries := query.Readings()
	own := r.readingsOf(queries[0])
	namesakes := r.readingsOf(query.Namesakes...)
	for _, namesake := range namesakes {
		namesake.query.Nodes = query.Nodes
	}

	// Nodes count only where no instance matches, so the other readings ask for them only then.
	others := r.readingsOf(queries[1:]...)
	spared := query.Nodes == target.NodesIfNoInstance && len(others) > 0
	if spared {
		for _, other := range others {
			other.query.Nodes = target.NodesNever
		}
	}
	err := lookUp(ctx, slices.Concat(own, others, namesakes))
	if spared && err == nil && len(matching(own, others)) == 0 {
		others = r.readingsOf(queries[1:]...)
		err = lookUp(ctx, others)
	}
	if err != nil {
		return nil, query, err
	}

	found := matching(own, others)
	if len(found) == 0 {
		return nil, query, own[len(own)-1].absence
	}
	for _, other := range slices.Concat(found[1:], matching(namesakes)) {
		if !sameMachines(found[0].matches, other.matches) {
			return nil, query, errTwoMeanings(query, found[0], other, slices.Contains(namesakes, other))
		}
	}
	return found[0].matches, found[0].query, nil
}

// readingsOf puts the literal reading of each query first.
func (r Resolver) readingsOf(queries ...target.Query) (readings []*reading) {
	for _, query := range queries {
		rest, isAny := target.CutAny(query.Name)
		kind := r.kindOf(rest)
		_, mayBeDenied := kind.(Containers)
		readings = append(readings, &reading{query: query, source: r.Catalog, mayBeDenied: mayBeDenied})
		if isAny {
			query.Name, query.Any = rest, true
			readings = append(readings, &reading{query: query, source: r.Catalog, mayBeDenied: mayBeDenied})
		}
		if kind != nil {
			readings = append(readings, &reading{query: query, source: kind})
		}
	}
	return readings
}

func (r Resolver) kindOf(name string) Source {
	for prefix, source := range r.Kinds {
		if strings.HasPrefix(strings.ToLower(name), prefix) {
			return source
		}
	}
	return nil
}

// lookUp fails if any reading does, since that one might have matched.
func lookUp(ctx context.Context, readings []*reading) error {
	errs := make([]error, len(readings))
	var lookups sync.WaitGroup
	for i, reading := range readings {
		lookups.Go(func() { errs[i] = reading.lookUp(ctx) })
	}
	lookups.Wait()
	return cmp.Or(errs...)
}

func (r *reading) lookUp(ctx context.Context) error {
	matches, err := inRegions(ctx, r.source, r.query)
	r.matches, r.absence = nil, err
	switch {
	case errors.Is(err, target.ErrNotFound), isMalformed(err), r.mayBeDenied && awsapi.IsDenied(err):
		return nil
	case err != nil:
		return err
	}
	if account := r.query.Account; account != "" && !target.IsID(r.query.Name) {
		matches = slices.DeleteFunc(matches, func(t target.Target) bool { return t.Account != account })
		r.absence = &MissingError{
			Problem: fmt.Sprintf("%q was found, but not in the account %s", r.query.Name, account),
			Hint:    "Use that account's credentials.",
		}
	}
	r.matches = matches
	return nil
}

// isMalformed reports that a Source has refused the name itself, and that no call has failed.
func isMalformed(err error) bool {
	refusal, ok := errors.AsType[*hint.Error](err)
	return ok && refusal.Err == nil
}

func matching(readings ...[]*reading) []*reading {
	return slices.DeleteFunc(slices.Concat(readings...), func(r *reading) bool { return len(r.matches) == 0 })
}

func sameMachines(one, other []target.Target) bool {
	ids := func(matches []target.Target) (ids []string) {
		for _, match := range target.PreferRunning(matches) {
			ids = append(ids, match.ID)
		}
		slices.Sort(ids)
		return ids
	}
	return slices.Equal(ids(one), ids(other))
}

func errTwoMeanings(query target.Query, one, other *reading, isNamesake bool) error {
	first, second := one.describe(), other.describe()
	fix := "Name the one that you mean by its id."
	var flags string
	switch {
	case isNamesake:
		first, second = "ssh's alias for "+first, "the name "+second
		// Any other word also says where to look, or is an address.
		if word := cmp.Or(other.query.Word, other.query.Name); word == other.matches[0].Name {
			fix = fmt.Sprintf("Name the one that you mean by its id, or the second as Name=%s.", word)
		}
	case one.query.Name == other.query.Name && !slices.Equal(one.query.Scopes(), other.query.Scopes()):
		second += ", where ssh is set up to look"
		fix, flags = "Say where to look, with --region or --regions.", "region regions"
	case other.query.Any && !one.query.Any:
		fix, flags = "Name the one that you mean by its id, or write --any in place of any.", "any"
	}
	return &hint.Error{
		Problem: fmt.Sprintf("%q has two meanings: %s, and %s", cmp.Or(query.Word, query.Name), first, second),
		Hint:    fix,
		Flags:   flags,
	}
}

// describe gives the name as it was read, and the first few matches.
func (r *reading) describe() string {
	const mostShown = 3
	matches := target.PreferRunning(r.matches)
	var shown []string
	for _, match := range matches[:min(len(matches), mostShown)] {
		where := match.Scope
		if region := match.Region; region != "" {
			where.Region = region
		}
		shown = append(shown, match.ID+" in "+target.Place{Scope: where}.String())
	}
	if len(matches) > mostShown {
		shown = append(shown, "…")
	}
	name := strconv.Quote(r.query.Name)
	if r.query.Any {
		name = "any " + name
	}
	return fmt.Sprintf("%s (%s)", name, strings.Join(shown, "; "))
}
