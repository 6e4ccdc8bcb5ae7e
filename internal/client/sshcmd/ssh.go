// Package sshcmd runs ssh with no set-up.
package sshcmd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/signin"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Older versions of ssh paste any user or host name into the ProxyCommand's shell.
var (
	safeHost = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.=-]*$`)
	safeUser = regexp.MustCompile("^([^-'\"`[:cntrl:]][^'\"`[:cntrl:]]*)?$")
)

var hostNameOption = regexp.MustCompile(`(?i)^(-\w*o)?\s*hostname[\s=]`)

// Run becomes the system's ssh, set up to reach the target through this program.
func Run(ctx context.Context, out report.Output, reader *sources.Reader, given openssh.CommandLine) error {
	destination, err := parseDestination(given.Destination)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(slices.Concat(given.Before, given.After), hostNameOption.MatchString) {
		return &hint.Error{Problem: "-o HostName would name a second machine", Hint: "Give that name as the target."}
	}
	reader.SSH = &given
	chosen, err := reader.Settings(ctx, settings.ToReach, destination)
	if err != nil {
		return err
	}
	env := cli.NewWith(heedingBatchMode(given), out, chosen.Options)
	if !safeUser.MatchString(destination.User) {
		return &hint.Error{
			Problem: fmt.Sprintf("ssh cannot be given the user %q", destination.User),
			Hint:    "Write USER@TARGET, such as ec2-user@i-0123456789abcdef0.",
		}
	}
	ssh, program, err := openssh.FindWithProgram(ctx)
	if err != nil {
		return err
	}
	ssh.FindHome(ctx)
	candidates, err := candidatesFor(ctx, env, chosen.Query)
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
		destination.User = chosen.User // ssh will not see the alias that may have stated it.
	}
	if destination.User == "" && !statesUser(ctx, ssh, given, host, instance.ID) {
		destination.User, candidates, err = env.UserOfFirst(ctx, candidates)
		if err != nil {
			return env.Failed("cannot connect to "+destination.Host, instance.Scope, err)
		}
	}
	anywhere := chosen.Flags.Anywhere()
	route, err := anywhere.Route()
	if err != nil {
		return err
	}
	route.Flags = placeFlags(env.Options, candidates)
	options := route.Options(ssh, program)
	if host != instance.ID || len(candidates) > 1 {
		options = append(options, openssh.NoReuse) // The user's ControlPath could be made from a word that means another.
	}

	words := arguments(given, destination.User, host, instance.ID, options)
	return openssh.Become(ssh.Path, words, environmentWith(anywhere))
}

// arguments merges our options into the user's command line.
func arguments(given openssh.CommandLine, user, host, id string, options []openssh.Option) []string {
	// ssh keeps the first value that it sees, so most of ours follow the user's.
	first := []string{"-o", "HostName=" + id}
	var last []string
	for _, option := range options {
		if option.Name == "IdentityFile" {
			first = append(first, "-o", option.Name+"="+option.Value)
		} else {
			last = append(last, "-o", option.Name+"="+option.Value)
		}
	}
	var login []string
	if user != "" {
		login = []string{"-l", user}
	}
	return slices.Concat(first, given.Before, login, given.After, last, []string{"--", host}, given.Command)
}

// parseDestination allows the host to be left out, for the user to choose.
func parseDestination(text string) (target.Destination, error) {
	if user, onlyUser := strings.CutSuffix(text, "@"); text == "" || onlyUser && user != "" {
		return target.Destination{User: user}, nil
	}
	return target.ParseDestination(text)
}

// heedingBatchMode offers no sign-in if ssh, with this command line, would ask no questions.
func heedingBatchMode(line openssh.CommandLine) cli.Credentials {
	credentials := cli.Interactive()
	credentials.OfferSignIn = func(ctx context.Context, expired *ssologin.ExpiredError) error {
		if (openssh.Installation{Path: "ssh"}).SettingsIfKnown(ctx, line).BatchMode() {
			return awsconfig.ErrNoTerminal
		}
		return signin.Offer(ctx, expired)
	}
	return credentials
}

// placeFlags tell connect where the first candidate is, and which others it may try. An id that has not
// been looked up keeps what was stated, and no more, so that connect searches for it as far as we would.
func placeFlags(options settings.Options, candidates []target.Target) []string {
	first := candidates[0]
	flags := settings.Flags{"profile": first.Scope.Profile, "region": first.Region}
	if !first.LookedUp && len(options.Scopes()) > 1 {
		flags["regions"] = strings.Join(options.Regions, ",")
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

// statesUser reports whether ssh's options or its configuration state a user. A configuration
// that ssh rejects counts as one that does, so that ssh gets to say what is wrong with it.
func statesUser(ctx context.Context, ssh openssh.Installation, given openssh.CommandLine, host, id string) bool {
	given.Before = append([]string{"-o", "HostName=" + id}, given.Before...)
	given.Destination = host
	settings, err := ssh.StatedSettings(ctx, given)
	return err != nil || settings.Get("user") != ""
}

// candidatesFor returns the targets to try, the best first. The user chooses one if the host is
// empty, or if it has several matches and there is a terminal.
func candidatesFor(ctx context.Context, env *cli.Env, query target.Query) ([]target.Target, error) {
	if query.Word == "" {
		chosen, err := fleet.Pick(ctx, env)
		return []target.Target{chosen}, err
	}
	candidates, err := env.Candidates(ctx, query)
	if ambiguous, ok := errors.AsType[*resolve.AmbiguousError](err); ok && fleet.CanPick() {
		chosen, err := fleet.PickAmong(ctx, env, ambiguous.Matches)
		return []target.Target{chosen}, err
	}
	return candidates, env.FailedOn("cannot connect to "+query.Word, query, err)
}
