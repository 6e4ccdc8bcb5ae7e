// Package ansible turns a listing into an Ansible inventory, and takes Ansible's ssh to the inventory's hosts.
package ansible

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/ansibletext"
	"github.com/ssm-proxy/ssm-proxy/internal/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/cli/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/store"
)

// A Request says what to make an inventory of.
type Request struct {
	Instances []fleet.Instance
	// LongNames gives every host its account and region, as those get whose name is taken.
	LongNames bool

	SSH     openssh.Installation
	Program string
	// Routes has the route for each place's suffix.
	Routes map[string]openssh.Route
}

// Make lists the instances that are not stopped, and saves the routes to them.
func Make(ctx context.Context, env *cli.Env, request Request) (ansibletext.Inventory, error) {
	instances := slices.DeleteFunc(slices.Clone(request.Instances), fleet.Instance.IsStopped)
	names := nameHosts(instances, request.LongNames)
	users, err := usersOf(ctx, env, request.SSH, instances)
	if err != nil {
		return ansibletext.Inventory{}, err
	}
	routes := routes{Places: map[string][]openssh.Option{}, Hosts: map[string]hostRoute{}}
	hosts := make([]ansibletext.Host, len(instances))
	for n, instance := range instances {
		place := placeOf(instance)
		if routes.Places[place] == nil {
			routes.Places[place] = request.options(instance)
		}
		routes.Hosts[instance.ID] = hostRoute{Place: place, User: users[n]}
		hosts[n] = hostOf(instance, names[n], users[n])
	}
	programs, err := install(env.State, request.Program, routes)
	if err != nil {
		var scratchErr error
		if programs, scratchErr = install(store.Scratch(true), request.Program, routes); scratchErr != nil {
			return ansibletext.Inventory{}, &hint.Error{
				Problem: fmt.Sprintf("cannot save the routes for Ansible: %v", err),
				Hint:    "Set SSM_PROXY_STATE_DIR to a folder that you can write.",
			}
		}
	}
	inventory := ansibletext.New(hosts, func(tag ansibletext.Label) string {
		return store.Name(keyOf(tag), tag.Value)[:8]
	})
	// A merged inventory has links of its own, and shares every other group with this one.
	for place := range routes.Places {
		inventory.SetVars(placeLabel(place), programs.vars())
	}
	tellOfSplits(inventory)
	return inventory, nil
}

func (r Request) options(instance fleet.Instance) []openssh.Option {
	route := r.Routes[instance.Place.Suffix]
	route.Flags = append(slices.Clip(route.Flags), "--region="+instance.Known().Region)
	if instance.Profile != "" {
		route.Flags = append(route.Flags, "--profile="+instance.Profile)
	}
	return route.Options(r.SSH, r.Program)
}

func hostOf(instance fleet.Instance, name naming, user string) ansibletext.Host {
	host := ansibletext.Host{
		Name:        name.host,
		Instance:    instance.Target,
		Destination: instance.ID,
		SharedName:  name.group,
		Labels:      []ansibletext.Label{placeLabel(placeOf(instance))},
		Vars:        ansibletext.Vars{},
	}
	if agent := instance.Known().Agent; agent != "" {
		host.Labels = append(host.Labels, ansibletext.Label{Kind: "agent", Value: agent})
		host.Vars.Set("ssm_agent", agent)
	}
	host.Vars.Set("ssm_user", user)
	return host
}

func placeLabel(place string) ansibletext.Label {
	return ansibletext.Label{Kind: "ssm_in", Value: place}
}

// placeOf returns ACCOUNT.REGION. Where EC2 has not named the account, the profile stands in for it.
func placeOf(instance fleet.Instance) string {
	account := cmp.Or(instance.Known().AWSAccount, ansibletext.GroupName(instance.Profile), "aws")
	return fmt.Sprintf("%s.%s", account, instance.Known().Region)
}

func keyOf(tag ansibletext.Label) string { return strings.TrimPrefix(tag.Kind, ansibletext.TagPrefix) }

func tellOfSplits(inventory ansibletext.Inventory) {
	for _, shared := range slices.Sorted(maps.Keys(inventory.Split)) {
		var groups []string
		for tag, group := range inventory.Split[shared] {
			groups = append(groups, fmt.Sprintf("%s for %q", group, keyOf(tag)+"="+tag.Value))
		}
		slices.Sort(groups)
		cli.Tell(fmt.Sprintf("there is no group %s, since it would hold different tags. Use %s.",
			shared, strings.Join(groups, ", or ")))
	}
}
