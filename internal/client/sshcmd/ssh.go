// Package sshcmd runs ssh with no set-up.
package sshcmd

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Older versions of ssh paste any user or host name into the ProxyCommand's shell.
var (
	safeHost = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.=-]*$`)
	safeUser = regexp.MustCompile("^([^-'\"`[:cntrl:]][^'\"`[:cntrl:]]*)?$")
)

// Request is one run of ssh.
type Request struct {
	Settings settings.Settings
	User     string // as it was typed; ssh finds an alias's own
	Line     openssh.CommandLine
}

// Run becomes the system's ssh, set up to reach the target through this program.
func Run(ctx context.Context, env *cli.Env, request Request) error {
	destination := target.Destination{User: request.User, Host: request.Settings.Query.Word}
	given := request.Line
	if !safeUser.MatchString(destination.User) {
		return &hint.Error{
			Problem: fmt.Sprintf("ssh cannot be given the user %q", destination.User),
			Hint:    "Write USER@TARGET, such as ec2-user@i-0123456789abcdef0.",
		}
	}
	ssh, err := openssh.Find(ctx)
	if err != nil {
		return err
	}
	ssh.FindHome(ctx)
	program, err := openssh.Program()
	if err != nil {
		return err
	}
	candidates, err := candidatesFor(ctx, env, request.Settings.Query)
	if err != nil {
		return err
	}
	instance := candidates[0]

	// The name selects the user's own Host blocks; the id is what is dialled.
	host := instance.ID
	if safeHost.MatchString(destination.Host) {
		host = destination.Host
	}
	if host == instance.ID {
		destination.User = request.Settings.User // ssh will not see the alias that may have stated it.
	}
	if destination.User == "" && !statesUser(ctx, ssh, given, host, instance.ID) {
		destination.User, candidates, err = env.UserOfFirst(ctx, candidates)
		if err != nil {
			return env.Failed("cannot connect to "+destination.Host, instance.Scope, err)
		}
	}
	anywhere := request.Settings.Flags.Anywhere()
	route, err := anywhere.Route()
	if err != nil {
		return err
	}
	route.Flags = placeFlags(env, candidates)
	options := route.Options(ssh, program)
	if host != instance.ID {
		options = append(options, openssh.NoReuse) // The user's ControlPath could be made from the name.
	}

	// ssh keeps the first value that it sees, so most of ours follow the user's.
	first := []string{"-o", "HostName=" + instance.ID}
	var last []string
	for _, option := range options {
		if option.Name == "IdentityFile" {
			first = append(first, "-o", option.Name+"="+option.Value)
		} else {
			last = append(last, "-o", option.Name+"="+option.Value)
		}
	}
	var user []string
	if destination.User != "" {
		user = []string{"-l", destination.User}
	}
	arguments := slices.Concat(first, given.Before, user, given.After, last, []string{"--", host}, given.Command)
	return openssh.Become(ssh.Path, arguments, environmentWith(anywhere))
}

// placeFlags tell connect where the first candidate is, and which others it may try. An id that has not
// been looked up keeps what was stated, and no more, so that connect searches for it as far as we would.
func placeFlags(env *cli.Env, candidates []target.Target) []string {
	first := candidates[0]
	flags := settings.Flags{"profile": first.Scope.Profile, "region": first.Region}
	if !first.LookedUp && len(env.Scopes()) > 1 {
		flags["regions"] = strings.Join(env.Options.Regions, ",")
	} else if flags["region"] == "" {
		flags["region"] = first.Scope.Region
	}
	maps.DeleteFunc(flags, func(_, value string) bool { return value == "" })
	arguments := flags.Arguments()
	for _, other := range candidates[1:min(len(candidates), cli.MaxTries)] {
		arguments = append(arguments, "--else="+other.ID+"."+other.Region)
	}
	return arguments
}

// environmentWith passes our settings on to the ProxyCommand where other users cannot read them. It leaves out the
// variables that chose the machine, since that has been done.
func environmentWith(flags settings.Flags) []string {
	environment := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return settings.IsVariable(name)
	})
	return append(environment, flags.Variables()...)
}
