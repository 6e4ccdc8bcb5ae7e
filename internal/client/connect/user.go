package connect

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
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
	request.LookUp = func(ctx context.Context, question sshuser.Question) (*sshuser.Choice, error) {
		connect, err := settings.ParseConnect(question.Command)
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
		if question.Quiet {
			env = env.Quiet()
		}
		if !question.Keeps {
			return lookUp(ctx, env, chosen.Query, question.NeedsUser)
		}
		flags := append(chosen.Flags.Anywhere().Arguments(), strconv.Itoa(connect.Port))
		return lookUpToKeep(ctx, env, chosen.Query, question.NeedsUser, flags)
	}
	sshuser.Choose(ctx, request)
}

func lookUp(ctx context.Context, env *cli.Env, query target.Query, needsUser bool) (*sshuser.Choice, error) {
	choice := &sshuser.Choice{Key: choiceKey(env.Options, query.Word)}
	action := "cannot connect to " + query.Word
	candidates, err := env.Candidates(ctx, query)
	if err != nil {
		return choice, env.FailedOn(action, query, err)
	}
	if needsUser {
		choice.User, candidates, err = env.UserOfFirst(ctx, candidates)
	}
	if err != nil {
		explained := report.Explain(env.FailedOn(action, query, err))
		choice.User, choice.Problem, choice.Hint, choice.Flags = "", explained.Problem, explained.Hint, explained.Flags
	}
	choice.Candidates = candidates[:min(len(candidates), cli.MaxTries)]
	return choice, nil
}

// lookupLife is how long a name may lead to a kept connection after it has moved to another machine.
const lookupLife = 30 * time.Second

type cachedLookup struct {
	At     time.Time      `json:"at"`
	Choice sshuser.Choice `json:"choice"`
}

// lookUpToKeep makes no call if the same credentials have just asked the same, and fills in the Choice's Identity.
func lookUpToKeep(
	ctx context.Context, env *cli.Env, query target.Query, needsUser bool, flags []string,
) (*sshuser.Choice, error) {
	var asker string
	if !target.IsUniqueID(query.Name) { // Such an id means the same to everyone, and needs no current account.
		var err error
		if asker, err = identityIn(ctx, env, query.Scope); err != nil {
			return &sshuser.Choice{Key: choiceKey(env.Options, query.Word)},
				env.FailedOn("cannot connect to "+query.Word, query, err)
		}
	}
	dir := env.State.Sub("lookups")
	name := statedir.Name(asker, choiceKey(env.Options, query.Word), fmt.Sprintf("%#v %t", query, needsUser))
	cached, err := statedir.Load[cachedLookup](dir, name)
	choice := &cached.Choice
	if age := time.Since(cached.At); err != nil || age < 0 || age >= lookupLife {
		began := time.Now()
		if choice, err = lookUp(ctx, env, query, needsUser); err != nil || choice.Problem != "" {
			return choice, err
		}
		if !choice.Candidates[0].IsStopped() {
			dir.Sweep(lookupLife)
			_ = statedir.Save(dir, name, cachedLookup{began, *choice}) // Without it, the next ssh asks again.
		}
	}
	if identity, err := identityIn(ctx, env, choice.Candidates[0].Scope); err == nil {
		choice.Identity = statedir.Name(append(flags, identity)...)
	}
	return choice, nil
}

// identityIn goes by the access key, since a profile's name does not say whom its helper or its sign-in stands for.
func identityIn(ctx context.Context, env *cli.Env, scope target.Scope) (string, error) {
	config, err := env.AWS(ctx, scope)
	if err != nil {
		return "", err
	}
	credentials, err := config.Credentials.Retrieve(ctx)
	return statedir.Name(credentials.AccessKeyID, config.Region), err
}

// choiceKey is a digest of all that decides which machine a host is.
func choiceKey(options settings.Options, host string) string {
	parts := slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "AWS_") })
	slices.Sort(parts)
	return statedir.Name(append(parts, strings.ToLower(host), options.Profile, options.Region, options.Suffix)...)
}
