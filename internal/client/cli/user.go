package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// DefaultUser returns the user to log in as when none is stated. It looks only in the target's own scope.
func (e *Env) DefaultUser(ctx context.Context, to target.Target) (string, error) {
	config, err := e.AWS(ctx, to.Scope)
	if err != nil {
		return "", err
	}
	if !to.LookedUp {
		if to, err = e.Resolver.Describe(ctx, to); err != nil {
			return "", cannotTellUser(err)
		}
	}
	user, err := resolve.DefaultUser(ctx, config, to)
	if err != nil && !errors.Is(err, target.ErrNoDefaultUser) && !errors.Is(err, target.ErrBadUserTag) {
		return "", cannotTellUser(err)
	}
	return user, err
}

func cannotTellUser(err error) error {
	explained := awsapi.Explain(err)
	return &hint.Error{
		Problem: "cannot tell its user: " + explained.Problem,
		Hint:    explained.Hint + " USER@TARGET needs no such lookup.",
		Err:     explained,
	}
}

// UserOfFirst returns the default user of the first candidate, and the candidates that have
// that user: ssh settles on its user before it knows which machine will answer. It leaves it
// to Try to say where an id was found.
func (e *Env) UserOfFirst(ctx context.Context, candidates []target.Target) (string, []target.Target, error) {
	found, _, err := e.locate(ctx, candidates[0])
	if err != nil {
		return "", candidates, cannotTellUser(err)
	}
	first := found.Target
	user, err := e.DefaultUser(ctx, first)
	if err != nil {
		return "", candidates, err
	}
	if first.Scope != candidates[0].Scope {
		return user, candidates, nil // Try knows which of that account's profiles may log in.
	}
	others := slices.DeleteFunc(slices.Clone(candidates[1:]), func(other target.Target) bool {
		theirs, _ := other.DefaultUser()
		return theirs != user
	})
	return user, append([]target.Target{first}, others...), nil
}

// SuggestUser puts the likely user into the error for a denied login. Other errors pass unchanged.
func (e *Env) SuggestUser(ctx context.Context, to target.Target, denied string, err error) error {
	if !errors.Is(err, login.ErrDenied) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, suggestionTimeout)
	defer cancel()
	user, unknown := e.DefaultUser(ctx, to)
	if unknown != nil || user == denied {
		return err
	}
	suggestion := fmt.Sprintf("The user of %s is probably %s: try %[2]s@%[1]s. ", to.ID, user)
	return report.ExtendHint(suggestion, err, "")
}
