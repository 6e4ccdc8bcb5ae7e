// Package ansible turns a listing into an Ansible inventory, and takes Ansible's ssh to the inventory's hosts.
package ansible

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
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
func Make(ctx context.Context, env *cli.Env, request Request) (inventory.Inventory, error) {
	instances := slices.DeleteFunc(slices.Clone(request.Instances), fleet.Instance.IsStopped)
	names := nameHosts(instances, request.LongNames)
	users, err := usersOf(ctx, env, request.SSH, instances)
	if err != nil {
		return inventory.Inventory{}, err
	}
	routes := routes{Places: map[string][]openssh.Option{}, Hosts: map[string]hostRoute{}}
	hosts := make([]inventory.Host, len(instances))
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
		if programs, scratchErr = install(statedir.Scratch(true), request.Program, routes); scratchErr != nil {
			return inventory.Inventory{}, &hint.Error{
				Problem: fmt.Sprintf("cannot save the routes for Ansible: %v", err),
				Hint:    "Set SSM_PROXY_STATE_DIR to a folder that you can write.",
			}
		}
	}
	inventory := inventory.New(hosts, func(tag inventory.Label) string {
		return statedir.Name(keyOf(tag), tag.Value)[:8]
	})
	// A merged inventory has links of its own, and shares every other group with this one.
	for place := range routes.Places {
		inventory.SetVars(placeLabel(place), programs.vars())
	}
	tellOfSplits(env.Out, inventory)
	return inventory, nil
}

func (r Request) options(instance fleet.Instance) []openssh.Option {
	route := r.Routes[instance.Place.Suffix]
	route.Flags = append(slices.Clip(route.Flags), "--region="+instance.Region)
	if instance.Profile != "" {
		route.Flags = append(route.Flags, "--profile="+instance.Profile)
	}
	return route.Options(r.SSH, r.Program)
}

func hostOf(instance fleet.Instance, name naming, user string) inventory.Host {
	host := inventory.Host{
		Name:        name.host,
		Instance:    instance.Target,
		Destination: instance.ID,
		SharedName:  name.group,
		Labels:      []inventory.Label{placeLabel(placeOf(instance))},
		Vars:        inventory.Vars{},
	}
	if agent := instance.Agent; agent != "" {
		host.Labels = append(host.Labels, inventory.Label{Kind: "agent", Value: agent})
		host.Vars.Set("ssm_agent", agent)
	}
	host.Vars.Set("ssm_user", user)
	return host
}

func placeLabel(place string) inventory.Label {
	return inventory.Label{Kind: "ssm_in", Value: place}
}

// placeOf returns ACCOUNT.REGION. Where EC2 has not named the account, the profile stands in for it.
func placeOf(instance fleet.Instance) string {
	account := cmp.Or(instance.Account, inventory.GroupName(instance.Profile), "aws")
	return fmt.Sprintf("%s.%s", account, instance.Region)
}

func keyOf(tag inventory.Label) string { return strings.TrimPrefix(tag.Kind, inventory.TagPrefix) }

func tellOfSplits(out report.Output, inventory inventory.Inventory) {
	for _, shared := range slices.Sorted(maps.Keys(inventory.Split)) {
		var groups []string
		for tag, group := range inventory.Split[shared] {
			groups = append(groups, fmt.Sprintf("%s for %q", group, keyOf(tag)+"="+tag.Value))
		}
		slices.Sort(groups)
		out.Notef("there is no group %s, since it would hold different tags. Use %s.",
			shared, strings.Join(groups, ", or "))
	}
}
