package each

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A finder turns targets into jobs, and notes what it has covered.
type finder struct {
	Request
	envs     []*cli.Env
	searched []string
	stopped  []target.Target // the namesakes of running machines
}

// findAll reads every target before it looks any up.
func (f *finder) findAll(ctx context.Context) (jobs []*job, err error) {
	all := make([]settings.Settings, len(f.Targets))
	for n, word := range f.Targets {
		if all[n], err = f.read(ctx, word); err != nil {
			return nil, err
		}
	}
	for _, chosen := range all {
		port, err := chosen.ChoosePort(f.Port, f.HasPort)
		if err != nil {
			return nil, err
		}
		find := f.find
		if f.All && !target.IsUniqueID(chosen.Query.Name) {
			find = f.findEverywhere
		}
		found, err := find(ctx, chosen)
		if err != nil {
			return nil, err
		}
		for _, job := range found {
			job.user, job.port = chosen.User, port
		}
		jobs = append(jobs, found...)
	}
	return jobs, nil
}

func (f *finder) read(ctx context.Context, word string) (settings.Settings, error) {
	destination, err := target.ParseDestination(word)
	if err != nil {
		return settings.Settings{}, err
	}
	use := settings.ToReach
	if f.All {
		use = settings.ForAccount
	}
	chosen, err := f.Sources.Settings(ctx, use, destination)
	if err != nil {
		return chosen, err
	}
	_, isAny := target.CutAny(chosen.Query.Name)
	host := target.ParseHost(destination.Host, chosen.Suffix)
	switch {
	case f.Online && (chosen.Start || chosen.Wait > 0):
		err = &hint.Error{Problem: "--online leaves out the machines that --start and --wait are for", Hint: "Give one."}
	case f.All && (chosen.IsAlias || chosen.Suffix != "" || host.Region != ""):
		err = &hint.Error{
			Problem: fmt.Sprintf("--all covers every account and region, but %s has its own", word),
			Hint:    "Leave out --all, or give a name or a tag with no suffix or region. --regions narrows --all.",
		}
	case f.All && (isAny || chosen.Query.Any):
		err = &hint.Error{Problem: "--all takes every match, and any only one", Hint: "Leave out one of the two."}
	}
	return chosen, err
}

// envFor lets the targets that have the same settings share their credentials.
func (f *finder) envFor(options settings.Options) *cli.Env {
	at := slices.IndexFunc(f.envs, func(env *cli.Env) bool { return reflect.DeepEqual(env.Options, options) })
	if at < 0 {
		at, f.envs = len(f.envs), append(f.envs, cli.New(f.Out, options))
	}
	return f.envs[at]
}

func (f *finder) find(ctx context.Context, chosen settings.Settings) (jobs []*job, _ error) {
	env, query := f.envFor(chosen.Options), chosen.Query
	found, err := env.Select(ctx, query)
	if err != nil {
		return nil, env.FailedOn("nothing was run: cannot find "+query.Word, query, explainList(query.Name, err))
	}
	if !target.IsID(query.Name) {
		f.searched = append(f.searched, env.Coverage(found.Reading))
	}
	f.stopped = append(f.stopped, found.Stopped...)
	for _, candidates := range found.Machines {
		jobs = append(jobs, &job{route: route{env, candidates}})
	}
	return jobs, nil
}

// explainList is for those who write several names as other tools take them.
func explainList(name string, err error) error {
	if !errors.Is(err, target.ErrNotFound) || !strings.Contains(name, ",") || strings.Contains(name, "=") {
		return err
	}
	return &hint.Error{Problem: report.Explain(err).Problem, Hint: "Put spaces between targets, not commas."}
}

// findEverywhere fails unless every account has answered in full. Each machine gets the flags of its own suffix.
func (f *finder) findEverywhere(ctx context.Context, chosen settings.Settings) (jobs []*job, _ error) {
	env, query := f.envFor(chosen.Options), chosen.Query
	listing, err := fleet.Search(ctx, env, query, fleet.Extent{All: true, Regions: chosen.Stated.Regions(), Exact: true})
	if err != nil {
		return nil, err
	}
	if err := listing.Report(env); err != nil {
		f.Out.Notef("nothing was run, since --all could not cover every account")
		return nil, err
	}
	searched := describePlaces(env, listing.Places)
	f.searched = append(f.searched, searched...)
	if len(listing.Instances) == 0 {
		return nil, &hint.Error{
			Problem: fmt.Sprintf("nothing was run: %s matches no machine of %s", query.Word, strings.Join(searched, " or ")),
			Hint:    "`ssm-proxy list --all` shows what there is.",
		}
	}

	blocks, _ := f.Sources.Blocks() // The settings have been read from them.
	for _, instance := range f.preferRunning(query, listing.Instances) {
		var routes []route
		for _, place := range slices.Insert(instance.Elsewhere, 0, instance.Place) {
			options, err := chosen.FlagsFor(blocks, place.Suffix).Options()
			if err != nil {
				return nil, err
			}
			instance.Scope = place.Scope
			routes = append(routes, route{f.envFor(options), []target.Target{instance.Target}})
		}
		jobs = append(jobs, &job{route: routes[0], fallbacks: routes[1:]})
	}
	return jobs, nil
}

// preferRunning leaves out the stopped machines of a name that is running in the same account.
func (f *finder) preferRunning(query target.Query, instances []fleet.Instance) []fleet.Instance {
	if target.IsSelector(query.Name) {
		return instances
	}
	byAccount := map[string][]target.Target{}
	for _, instance := range instances {
		byAccount[instance.Account] = append(byAccount[instance.Account], instance.Target)
	}
	kept := map[target.Identity]bool{}
	for _, namesakes := range byAccount {
		for _, t := range target.PreferRunning(namesakes) {
			kept[t.Identity()] = true
		}
	}
	return slices.DeleteFunc(instances, func(instance fleet.Instance) bool {
		if !kept[instance.Identity()] {
			f.stopped = append(f.stopped, instance.Target)
		}
		return !kept[instance.Identity()]
	})
}

// describePlaces names each account with its regions.
func describePlaces(env *cli.Env, places []target.Place) (described []string) {
	regions := map[string][]string{}
	for _, place := range places {
		account, region := env.Where(target.Query{Scope: place.Scope})
		regions[account] = append(regions[account], region)
	}
	for account, all := range regions {
		described = append(described, account+" in "+strings.Join(all, ","))
	}
	slices.Sort(described)
	return described
}
