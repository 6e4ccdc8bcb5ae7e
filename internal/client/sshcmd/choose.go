package sshcmd

import (
	"context"
	"errors"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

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
