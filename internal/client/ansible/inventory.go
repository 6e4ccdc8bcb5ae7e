// Package ansible turns a listing into an Ansible inventory, and adds each host's route when Ansible runs ssh.
package ansible

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// A Request says what to make an inventory of.
type Request struct {
	Instances []fleet.Instance
	// LongNames puts the account and region into every host's name, even if the name is unique without them.
	LongNames bool

	SSH     openssh.Installation
	Program string
	// Routes has the route for each place's suffix.
	Routes map[string]openssh.Route
}

// Make lists the instances that are not stopped, and saves the routes to them.
func Make(ctx context.Context, env *cli.Env, request Request) (*inventory.Ansible, error) {
	instances := slices.DeleteFunc(slices.Clone(request.Instances), fleet.Instance.IsStopped)
	names := nameHosts(instances, request.LongNames)
	users, err := usersOf(ctx, env, instances)
	if err != nil {
		return nil, err
	}
	routes := routes{Places: map[string][]openssh.Option{}, Hosts: map[string]hostRoute{}}
	hosts := make([]inventory.Host, len(instances))
	for n, instance := range instances {
		place := placeOf(instance)
		if routes.Places[place] == nil {
			routes.Places[place] = instance.Route(request.Routes).Options(request.SSH, request.Program)
		}
		routes.Hosts[instance.ID] = hostRoute{Place: place, User: users[n]}
		hosts[n] = hostOf(instance, names[n], users[n])
	}
	installed, err := install(env.State, request.Program, routes)
	if err != nil {
		var scratchErr error
		if installed, scratchErr = install(statedir.Scratch(true), request.Program, routes); scratchErr != nil {
			return nil, &hint.Error{
				Problem: fmt.Sprintf("cannot save the routes for Ansible: %v", err),
				Hint:    "Set SSM_PROXY_STATE_DIR to a folder that you can write.",
			}
		}
	}
	made := inventory.NewAnsible(hosts)
	vars := installed.vars()
	if stated, err := statesPipelining(); err != nil {
		return nil, err
	} else if !stated {
		vars["ansible_pipelining"] = true // A task then takes one command, and not five.
	}
	// The links go on each place's group, since a merged inventory with other links would share any other group.
	for place := range routes.Places {
		made.SetVars(placeGroup(place), vars)
	}
	for _, warning := range made.Warnings {
		env.Out.Notef("%s", warning)
	}
	return made, nil
}

func hostOf(instance fleet.Instance, name hostName, user string) inventory.Host {
	host := inventory.Host{
		Name:        name.host,
		Instance:    instance.Target,
		Destination: instance.ID,
		SharedName:  name.group,
		Groups:      []inventory.GroupKey{placeGroup(placeOf(instance))},
		Vars:        inventory.Vars{},
	}
	if agent := instance.Agent; agent != "" {
		host.Groups = append(host.Groups, inventory.GroupKey{Kind: "agent", Value: agent})
		host.Vars.Set("ssm_agent", agent)
	}
	host.Vars.Set("ssm_user", user)
	return host
}

func placeGroup(place string) inventory.GroupKey {
	return inventory.GroupKey{Kind: "ssm_in", Value: place}
}

// placeOf returns ACCOUNT.REGION. Where EC2 has not named the account, the profile stands in for it.
func placeOf(instance fleet.Instance) string {
	account := cmp.Or(instance.Account, inventory.GroupName(instance.Profile), "aws")
	return fmt.Sprintf("%s.%s", account, instance.Region)
}
