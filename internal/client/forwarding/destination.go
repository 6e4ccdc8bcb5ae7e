package forwarding

import (
	"cmp"
	"context"
	"net"
	"strconv"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/client/token"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A destination is where a forward leads from its target.
type destination struct {
	host string // empty for the target itself
	port int

	// These are for a database or a cluster.
	scope    target.Scope
	database resolve.Database
}

func (d destination) address() string {
	return net.JoinHostPort(cmp.Or(d.host, "localhost"), strconv.Itoa(d.port))
}

// lookUp finds a database or a cluster in the target's own account and region. It returns the target as that sees it.
func (f *Forward) lookUp(ctx context.Context, via target.Target) (target.Target, error) {
	found, err := f.findFrom(ctx, via.Scope)
	if err != nil && !via.LookedUp {
		// A bare id has not been looked up, and may belong to another account.
		located, locateErr := f.Via.Env.Locate(ctx, via)
		if locateErr == nil && located.Scope != via.Scope {
			return f.lookUp(ctx, located)
		}
	}
	if err == nil {
		f.destination.Store(&found)
	}
	return via, err
}

func (f *Forward) findFrom(ctx context.Context, scope target.Scope) (destination, error) {
	env, spec := f.Via.Env, f.Spec
	switch {
	case spec.Cluster != "":
		cluster, err := resolve.FindCluster(ctx, env.Accounts, scope, spec.Cluster)
		if err == nil {
			err = f.writeKubeconfig(ctx, scope, cluster)
		}
		return destination{host: cluster.Host, port: cluster.Port, scope: scope}, err
	case spec.Database != "":
		database, err := resolve.FindDatabase(ctx, env.Accounts, scope, spec.Database)
		if err == nil && f.DBUser != "" {
			err = token.CheckDatabase(database)
		}
		database.Port = cmp.Or(spec.Port, database.Port)
		env.Logger.Info("looked the database up", zap.String("host", database.Host), zap.Int("port", database.Port))
		return destination{host: database.Host, port: database.Port, scope: scope, database: database}, err
	}
	return destination{host: spec.Host, port: spec.Port}, nil
}
