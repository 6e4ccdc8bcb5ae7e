// Package resolve turns names into targets.
package resolve

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Source knows the targets of some kind.
type Source interface {
	// Matches returns what a name stands for in the query's one scope. If that is nothing, its
	// error wraps [target.ErrNotFound].
	Matches(ctx context.Context, query target.Query) ([]target.Target, error)
}

// A Catalog is the Source of names that have no prefix. An id needs no lookup, and so has no facts.
type Catalog interface {
	Source
	// Describe returns a target with its facts.
	Describe(ctx context.Context, t target.Target) (target.Target, error)
	// List returns all the targets in a scope. It may return some along with an error.
	List(ctx context.Context, scope target.Scope) ([]target.Target, error)
	// Running returns the running targets in a scope that pass a filter, and perhaps some more.
	Running(ctx context.Context, scope target.Scope, filter Filter) ([]target.Target, error)
	// Online returns those of the ids in a scope whose agent is online.
	Online(ctx context.Context, scope target.Scope, ids []string) ([]string, error)
}

// Kinds are Sources by the prefix, such as "asg:", of the names that they know. The name
// that they are given still has its prefix.
type Kinds map[string]Source

// A Resolver searches its Sources, in one scope or in several.
type Resolver struct {
	Catalog
	Kinds Kinds
}

// New returns the resolver for every kind of target.
func New(configs awsapi.Source) Resolver {
	return Resolver{
		Catalog: Instances{configs},
		Kinds: Kinds{
			GroupPrefix:            Groups{configs},
			target.ContainerPrefix: Containers{configs},
			DatabasePrefix:         databasesAreNoTargets{},
		},
	}
}

// AmbiguousError is for a name with several matches, where one is needed.
type AmbiguousError struct {
	Name    string
	Matches []target.Target
}

func (e *AmbiguousError) Error() string { return target.DescribeMatches(e.Name, e.Matches) }

// Unwrap gives the error its hint, and makes it match [target.ErrAmbiguous].
func (e *AmbiguousError) Unwrap() error {
	fix := "Use one of those ids."
	if e.Matches[0].Kind == target.Container {
		fix = "Use one of those names."
	}
	return &hint.Error{Problem: e.Error(), Hint: fix, Err: target.ErrAmbiguous}
}

// Find returns the one target that a query stands for.
func (r Resolver) Find(ctx context.Context, query target.Query) (target.Target, error) {
	candidates, err := r.Candidates(ctx, query)
	if err != nil {
		return target.Target{}, err
	}
	return candidates[0], nil
}

// Candidates returns the targets to try, the best first. There are several only with any.
func (r Resolver) Candidates(ctx context.Context, query target.Query) ([]target.Target, error) {
	matches, query, err := r.read(ctx, query)
	if err != nil {
		return nil, err
	}
	matches = target.PreferRunning(matches)
	switch {
	case len(matches) == 1:
		return matches, nil
	case query.Any:
		return r.OnlineFirst(ctx, matches)
	}
	return nil, &AmbiguousError{Name: query.Name, Matches: matches}
}

// FindAll returns every match, running or not. With any, it returns only the best.
func (r Resolver) FindAll(ctx context.Context, query target.Query) ([]target.Target, error) {
	query.Nodes = target.NodesAlways
	matches, query, err := r.read(ctx, query)
	if err != nil || !query.Any {
		return matches, err
	}
	matches, err = r.OnlineFirst(ctx, target.PreferRunning(matches))
	return matches[:min(1, len(matches))], err
}

// A Selection is the machines for a command that runs on several, such as exec.
type Selection struct {
	// Machines has the candidates for each, the best first. There are several only with any.
	Machines [][]target.Target
	// Stopped are the machines of that name that were skipped.
	Stopped []target.Target
	// Reading is the one that matched.
	Reading target.Query
}

// Select takes every match of tags or of a group. A name means what it means to ssh, except that
// several running machines may share it.
func (r Resolver) Select(ctx context.Context, query target.Query) (Selection, error) {
	query.Nodes = target.NodesAlways
	matches, query, err := r.read(ctx, query)
	if err != nil {
		return Selection{}, err
	}
	selection := Selection{Reading: query}
	isNode := func(t target.Target) bool { return t.Kind == target.Node }
	instances := slices.DeleteFunc(slices.Clone(matches), isNode)
	if query.Any {
		if len(instances) > 0 {
			matches = instances
		}
		matches, err = r.OnlineFirst(ctx, target.PreferRunning(matches))
		selection.Machines = [][]target.Target{matches}
		return selection, err
	}

	if !target.IsSelector(query.Name) {
		if len(instances) > 0 && len(instances) < len(matches) {
			return Selection{}, &hint.Error{
				Problem: target.DescribeMatches(query.Name, matches) + "; ssh would leave out those outside EC2",
				Hint:    "Name the ones that you mean by their ids, or by a tag.",
			}
		}
		running := target.PreferRunning(matches)
		selection.Stopped = slices.DeleteFunc(slices.Clone(matches), func(t target.Target) bool {
			return slices.ContainsFunc(running, func(kept target.Target) bool { return kept.Identity() == t.Identity() })
		})
		matches = running
	}
	slices.SortFunc(matches, func(a, b target.Target) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	selection.Machines = slices.Collect(slices.Chunk(matches, 1))
	return selection, nil
}

// OnlineFirst orders targets by the state of their agents, and then by id, so that a cp and
// the next login tend to reach the same machine. The state may be stale, so no target is dropped.
func (r Resolver) OnlineFirst(ctx context.Context, matches []target.Target) ([]target.Target, error) {
	if len(matches) < 2 {
		return matches, nil
	}
	unknown := map[target.Scope][]string{}
	for _, match := range matches {
		if match.Agent == "" && target.IsID(match.ID) {
			unknown[match.Scope] = append(unknown[match.Scope], match.ID)
		}
	}
	reporting := map[target.Scope][]string{}
	for scope, ids := range unknown {
		var err error
		if reporting[scope], err = r.Online(ctx, scope, ids); err != nil {
			return nil, err
		}
	}
	var online, rest []target.Target
	byID := func(a, b target.Target) int { return strings.Compare(a.ID, b.ID) }
	for _, match := range slices.SortedStableFunc(slices.Values(matches), byID) {
		if match.Agent == "online" || slices.Contains(reporting[match.Scope], match.ID) {
			online = append(online, match)
		} else {
			rest = append(rest, match)
		}
	}
	return append(online, rest...), nil
}

// configIn returns a scope's configuration, with our retryer and reply check, which a library user's may lack.
func configIn(ctx context.Context, configs awsapi.Source, scope target.Scope) (aws.Config, error) {
	config, err := configs.Config(ctx, scope)
	if err == nil && config.Region == "" {
		err = target.NoRegion()
	}
	return awsapi.Checked(awsapi.WithRetryer(config)), err
}
