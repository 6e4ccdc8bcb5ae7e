package forwarding

import (
	"cmp"
	"context"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

// A route is a target, and where a forward leads from there.
type route struct {
	via  target.Target
	host string
	port int
}

// routeFor looks a database up in the target's own account and region.
func routeFor(ctx context.Context, env *cli.Env, via target.Target, spec forward.Spec) (route, error) {
	if spec.Database == "" {
		return route{via, spec.Host, spec.Port}, nil
	}
	database, err := resolve.FindDatabase(ctx, env.Accounts, via.Scope, spec.Database)
	if err != nil && !via.LookedUp {
		// A bare id has not been looked up, and may belong to another account.
		located, locateErr := env.Locate(ctx, via)
		if locateErr == nil && located.Scope != via.Scope {
			return routeFor(ctx, env, located, spec)
		}
	}
	if err != nil {
		return route{}, err
	}
	env.Logger.Info("found the database", zap.String("host", database.Host), zap.Int("port", database.Port))
	return route{via, database.Host, cmp.Or(spec.Port, database.Port)}, nil
}
