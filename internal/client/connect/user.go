package connect

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// ChooseUser is the default-user command. It looks the user up with the settings that connect will have.
func ChooseUser(ctx context.Context, out report.Output, request sshuser.Request) {
	request.Report = func(err error) { _ = out.Error(err) }
	request.LookUp = func(ctx context.Context, command openssh.ProxyCommand, quiet bool) (*sshuser.Choice, error) {
		connect, err := settings.ParseConnect(command)
		if err != nil {
			return nil, err
		}
		out.VariableFor = variableFor(connect.Flags)
		destination := target.Destination{Host: connect.Destination.Host}
		chosen, err := sources.New(connect.Flags).Settings(ctx, settings.ForSSH, destination)
		if err != nil {
			return nil, err
		}
		env := cli.New(out, chosen.Options)
		if quiet {
			env = env.Quiet()
		}
		return lookUpUser(ctx, env, chosen.Query)
	}
	sshuser.Choose(ctx, request)
}

func lookUpUser(ctx context.Context, env *cli.Env, query target.Query) (*sshuser.Choice, error) {
	choice := &sshuser.Choice{Key: choiceKey(env.Options, query.Word)}
	action := "cannot connect to " + query.Word
	candidates, err := env.Candidates(ctx, query)
	if err != nil {
		return choice, env.FailedOn(action, query, err)
	}
	if choice.User, candidates, err = env.UserOfFirst(ctx, candidates); err != nil {
		explained := report.Explain(env.FailedOn(action, query, err))
		choice.User, choice.Problem, choice.Hint, choice.Flags = "", explained.Problem, explained.Hint, explained.Flags
	}
	choice.Candidates = candidates[:min(len(candidates), cli.MaxTries)]
	return choice, nil
}

// choiceKey is a digest of all that decides which machine a host is.
func choiceKey(options settings.Options, host string) string {
	parts := slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "AWS_") })
	slices.Sort(parts)
	return statedir.Name(append(parts, strings.ToLower(host), options.Profile, options.Region, options.Suffix)...)
}
