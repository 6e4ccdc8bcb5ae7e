package fleet

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/picker"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// CanPick reports whether there is a person to choose.
func CanPick() bool {
	tty, err := term.Open()
	if err != nil {
		return false
	}
	_ = tty.Close()
	return term.IsTerminal(os.Stdin)
}

// Pick has the user choose one of the current account's instances.
func Pick(ctx context.Context, env *cli.Env) (target.Target, error) {
	if !CanPick() {
		return target.Target{}, &hint.Error{
			Problem: "no target was given, and there is no terminal to choose one on",
			Hint:    "Name one; `ssm-proxy list` shows them.",
		}
	}
	listing := listPlaces(ctx, env, placesIn(env.Scopes(), env.Options.Suffix), filter{})
	// From a part of the list, the user could choose a namesake of the machine that they mean.
	if err := listing.Report(env); err != nil {
		return target.Target{}, err
	}
	if len(listing.Instances) > 0 {
		return choose(ctx, listing.Instances)
	}
	return target.Target{}, &hint.Error{
		Problem: "there are no instances " + env.Describe(listing.Places[0].Scope),
		Hint:    "Check the region and the profile, as either may be wrong.",
	}
}

// PickAmong has the user choose one of a name's matches.
func PickAmong(ctx context.Context, env *cli.Env, matches []target.Target) (target.Target, error) {
	var instances []Instance
	for _, match := range withAgents(ctx, env, matches) {
		instances = append(instances, Instance{Instance: inventory.Instance{Target: match}})
	}
	return choose(ctx, instances)
}

// withAgents marks the matches that are online, which a lookup by name does not tell, and puts them first.
func withAgents(ctx context.Context, env *cli.Env, matches []target.Target) []target.Target {
	const agentsTimeout = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, agentsTimeout)
	defer cancel()
	ids := map[target.Scope][]string{}
	for _, match := range matches {
		ids[match.Scope] = append(ids[match.Scope], match.ID)
	}
	var online []string
	for scope, inScope := range ids {
		reporting, err := env.Resolver.Online(ctx, scope, inScope)
		if err != nil {
			return matches // With marks on only some, the others would seem to be offline.
		}
		online = append(online, reporting...)
	}
	var first, rest []target.Target
	for _, match := range matches {
		if slices.Contains(online, match.ID) {
			match.LookedUp, match.Agent = true, "online"
		}
		if match.Agent == "online" {
			first = append(first, match)
		} else {
			rest = append(rest, match)
		}
	}
	return append(first, rest...)
}

func choose(ctx context.Context, instances []Instance) (target.Target, error) {
	tty, err := term.Open()
	if err != nil {
		return target.Target{}, err
	}
	defer func() { _ = tty.Close() }()
	// What tells namesakes apart comes first, since a narrow terminal cuts off the rest.
	columns := inventory.Columns[Instance]("ID", "STATE", "AGENT", "ZONE", "AGE", "ADDRESS", "TYPE", "SYSTEM")
	heading, choices := inventory.Menu(instances, columns)
	chosen, err := tty.Pick(ctx, heading, choices)
	if errors.Is(err, picker.ErrCancelled) {
		return target.Target{}, report.ErrReported
	}
	return instances[chosen].Target, err
}
