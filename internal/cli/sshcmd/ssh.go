// Package sshcmd runs ssh with no set-up.
package sshcmd

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Older versions of ssh paste any user or host name into the ProxyCommand's shell.
var (
	safeHost = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.=-]*$`)
	safeUser = regexp.MustCompile("^([^-'\"`[:cntrl:]][^'\"`[:cntrl:]]*)?$")
)

// Run becomes the system's ssh, set up to reach the destination through this
// program. Our own settings reach the ProxyCommand through environment, which other
// users cannot read.
func Run(
	ctx context.Context, env *cli.Env, destination target.Destination, given openssh.CommandLine, environment []string,
) error {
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
	candidates, err := candidatesFor(ctx, env, destination.Host)
	if err != nil {
		return err
	}
	instance := candidates[0]

	// The name selects the user's own Host blocks; the id is what is dialled.
	host := instance.ID
	if safeHost.MatchString(destination.Host) {
		host = destination.Host
	}
	if destination.User == "" && !statesUser(ctx, ssh, given, host, instance.ID) {
		destination.User, candidates, err = env.UserOfFirst(ctx, candidates)
		if err != nil {
			return env.Failed("cannot connect to "+destination.Host, instance.Scope, err)
		}
	}
	options := env.Options.Route(flagsFor(ctx, env, candidates)).Options(ssh, program)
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
	return openssh.Become(ssh.Path, arguments, environment)
}

// flagsFor tells connect where the first candidate is, and which others it may try.
func flagsFor(ctx context.Context, env *cli.Env, candidates []target.Target) (flags []string) {
	scope := candidates[0].Scope
	if scope.Profile != env.Options.Profile {
		flags = append(flags, "--profile="+scope.Profile)
	}
	if config, err := env.Accounts.Config(ctx, scope); err == nil && target.IsRegion(config.Region) {
		flags = append(flags, "--region="+config.Region)
	}
	for _, other := range candidates[1:min(len(candidates), cli.MaxTries)] {
		flags = append(flags, "--else="+other.ID+"."+other.Known().Region)
	}
	return flags
}
