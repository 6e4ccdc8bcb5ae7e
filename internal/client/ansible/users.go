package ansible

import (
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// usersOf returns each instance's default user, or "" if it has none.
func usersOf(ctx context.Context, env *cli.Env, instances []fleet.Instance) ([]string, error) {
	const maxLookups = 8
	taggedNodes := map[target.Scope]func() ([]string, error){}
	users := make([]string, len(instances))
	var lookups errgroup.Group
	lookups.SetLimit(maxLookups)
	for n, instance := range instances {
		if taggedNodes[instance.Scope] == nil {
			taggedNodes[instance.Scope] = sync.OnceValues(func() ([]string, error) {
				return nodesWithUserTag(ctx, env, instance.Scope)
			})
		}
		tagged := taggedNodes[instance.Scope]
		lookups.Go(func() (err error) {
			users[n], err = userOf(ctx, env, instance.Target, tagged)
			return env.Failed("cannot list "+instance.ID, instance.Scope, err)
		})
	}
	return users, lookups.Wait()
}

// userOf calls AWS only for a node that has the user tag, since a listing does not include nodes' tags.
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
