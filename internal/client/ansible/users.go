package ansible

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// usersAtOnce bounds the calls and the runs of ssh that finding the users may take.
const usersAtOnce = 8

// usersOf returns each instance's default user, or "" if it has none or ssh's configuration states one.
func usersOf(
	ctx context.Context, env *cli.Env, ssh openssh.Installation, instances []fleet.Instance,
) ([]string, error) {
	isStated, err := statedUsers(ctx, ssh)
	if err != nil {
		return nil, err
	}
	taggedNodes := map[target.Scope]func() ([]string, error){}
	users := make([]string, len(instances))
	var lookups errgroup.Group
	lookups.SetLimit(usersAtOnce)
	for n, instance := range instances {
		if taggedNodes[instance.Scope] == nil {
			taggedNodes[instance.Scope] = sync.OnceValues(func() ([]string, error) {
				return nodesWithUserTag(ctx, env, instance.Scope)
			})
		}
		tagged := taggedNodes[instance.Scope]
		lookups.Go(func() (err error) {
			if !isStated(instance.ID) {
				users[n], err = userOf(ctx, env, instance.Target, tagged)
			}
			return env.Failed("cannot list "+instance.ID, instance.Scope, err)
		})
	}
	return users, lookups.Wait()
}

// userOf asks AWS only about a node that has the tag, since a listing has no node's tags.
func userOf(ctx context.Context, env *cli.Env, to target.Target, taggedNodes func() ([]string, error)) (string, error) {
	user, err := to.DefaultUser()
	if to.Kind == target.Node {
		tagged, listErr := taggedNodes()
		if listErr != nil {
			return "", listErr
		}
		if slices.Contains(tagged, to.ID) {
			user, err = env.DefaultUser(ctx, to)
		}
	}
	// Such a host stays in the inventory. A login to it fails, unless the project states a user.
	if errors.Is(err, target.ErrNoDefaultUser) || errors.Is(err, target.ErrBadUserTag) {
		return "", nil
	}
	return user, err
}

func nodesWithUserTag(ctx context.Context, env *cli.Env, scope target.Scope) ([]string, error) {
	config, err := env.AWS(ctx, scope)
	if err != nil {
		return nil, err
	}
	return resolve.Instances{Configs: awsapi.Fixed(config)}.NodesWithTag(ctx, scope, target.UserTag)
}

// statedUsers returns a test of whether ssh's configuration states a user for an id. One run of
// ssh answers for all the ids of one form that the configuration does not name.
func statedUsers(ctx context.Context, ssh openssh.Installation) (func(id string) bool, error) {
	line, _ := openssh.ParseCommandLine(openssh.Words(os.Getenv("ANSIBLE_SSH_ARGS")), func([]string) int { return 0 })
	directives, err := ssh.ConfigDirectives(ctx, line.Value('F'))
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(directives, func(directive openssh.Directive) bool { return directive.Name == "user" }) {
		return func(string) bool { return false }, nil
	}
	var patterns strings.Builder
	for _, directive := range directives {
		if directive.StartsBlock() {
			patterns.WriteString(strings.Join(directive.Words, " ") + "\n")
		}
	}
	var answers sync.Map
	return func(id string) bool {
		if !strings.Contains(patterns.String(), id) {
			kind, digits, _ := strings.Cut(id, "-")
			id = kind + "-" + strings.Repeat("0", len(digits))
		}
		answer, _ := answers.LoadOrStore(id, sync.OnceValue(func() bool {
			settings, _ := ssh.StatedSettings(ctx, openssh.CommandLine{Before: line.Before, Destination: id})
			return settings.Get("user") != ""
		}))
		return answer.(func() bool)()
	}, nil
}
