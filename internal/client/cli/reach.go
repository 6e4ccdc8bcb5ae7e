package cli

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// Resolve finds the one target that a query stands for. An id needs no call, and so has no facts.
func (e *Env) Resolve(ctx context.Context, query target.Query) (target.Target, error) {
	candidates, err := e.Candidates(ctx, query)
	if err != nil {
		return target.Target{}, err
	}
	return candidates[0], nil
}

// Candidates returns the targets to try, the best first. There is just one, unless any will do.
func (e *Env) Candidates(ctx context.Context, query target.Query) ([]target.Target, error) {
	query, err := e.signIn(ctx, query)
	if err != nil {
		return nil, err
	}
	candidates, err := e.Resolver.Candidates(ctx, query)
	if err != nil || !target.IsID(query.Name) {
		return candidates, e.suggestNames(ctx, query, err)
	}
	if _, err = e.AWS(ctx, query.Scope); err == nil {
		return candidates, nil
	}
	// People with many profiles often have no default one.
	elsewhere, err := e.findElsewhere(ctx, target.ByID(query.Name, query.Scope), err)
	if err != nil {
		return nil, err
	}
	e.announce(elsewhere[0])
	return []target.Target{elsewhere[0].Target}, nil
}

// Select finds the machines of a command for many, with their facts. Only an id that we may not look up has none.
func (e *Env) Select(ctx context.Context, query target.Query) (resolve.Selection, error) {
	if !target.IsID(query.Name) {
		query, err := e.signIn(ctx, query)
		if err != nil {
			return resolve.Selection{}, err
		}
		selection, err := e.Resolver.Select(ctx, query)
		return selection, e.suggestNames(ctx, query, err)
	}
	found, err := e.Resolve(ctx, query)
	if err != nil {
		return resolve.Selection{}, err
	}
	found, err = e.Locate(ctx, found)
	if err != nil && !awsapi.IsDenied(err) {
		return resolve.Selection{}, err
	}
	return resolve.Selection{Machines: [][]target.Target{{found}}}, nil
}

// signIn gets the credentials for each reading of a query, one question at a time. It drops the namesakes of
// an alias where there is no current account for them to be in.
func (e *Env) signIn(ctx context.Context, query target.Query) (target.Query, error) {
	if len(query.Namesakes) > 0 {
		_, err := e.AWS(ctx, query.Namesakes[0].Scope)
		if errors.Is(err, awsconfig.ErrNoCredentials) {
			query.Namesakes = nil
		} else if err != nil {
			return query, e.Failed("cannot tell if a machine has the same name as the alias", query.Namesakes[0].Scope, err)
		}
	}
	if target.IsID(query.Name) {
		return query, nil
	}
	_, err := e.AWS(ctx, query.Scope)
	return query, err
}

// Locate returns a target with its facts. An id that its own scope lacks is looked for in the
// places that are set up, and the user is told where it is.
func (e *Env) Locate(ctx context.Context, t target.Target) (target.Target, error) {
	found, isElsewhere, err := e.locate(ctx, t)
	if isElsewhere {
		e.announce(found)
	}
	return found.Target, err
}

func (e *Env) locate(ctx context.Context, t target.Target) (found resolve.Sighting, isElsewhere bool, err error) {
	if !t.LookedUp {
		if seen, _ := e.Quiet().Resolver.Locate(ctx, t.ID, e.homesBeyond(ctx, t.Scope).of(t.ID)); len(seen) > 0 {
			return seen[0], true, nil
		}
		if _, err = e.AWS(ctx, t.Scope); err == nil {
			t, err = e.Resolver.Describe(ctx, t)
		}
	}
	if err != nil {
		var elsewhere []resolve.Sighting
		if elsewhere, err = e.findElsewhere(ctx, t, err); err == nil {
			return elsewhere[0], true, nil
		}
	}
	return resolve.Sighting{Target: t}, false, err
}

// announce says, once, that an id was found in another account or region.
func (e *Env) announce(found resolve.Sighting) {
	if _, told := e.announced.LoadOrStore(found.ID, true); !told {
		e.Out.Notef("found %s in %s", found.ID, found.Place)
	}
}

// Reach resolves a query and dials, as Try does.
func (e *Env) Reach(ctx context.Context, query target.Query, dial func(target.Target) error) (target.Target, error) {
	candidates, err := e.Candidates(ctx, query)
	if err != nil {
		return target.Target{Scope: query.Scope}, err
	}
	return e.Try(ctx, candidates, dial)
}

// MaxTries bounds the time and the quota that a group of broken machines can take.
const MaxTries = 10

// Try calls dial for each candidate until one is connected, and returns the last that it tried.
// A lone id that proves not to be in its scope is looked for in the places that are set up.
func (e *Env) Try(
	ctx context.Context, candidates []target.Target, dial func(target.Target) error,
) (target.Target, error) {
	tried, err := e.try(ctx, candidates, func(to target.Target) error {
		if err := e.checkRunning(to); err != nil {
			return err
		}
		return dial(to)
	})
	return tried, e.explainNotConnected(ctx, tried, err)
}

func (e *Env) try(
	ctx context.Context, candidates []target.Target, dial func(target.Target) error,
) (target.Target, error) {
	first := candidates[0]
	if len(candidates) > 1 || first.LookedUp || !target.IsID(first.ID) {
		return e.tryEach(candidates, dial)
	}
	if e.Options.Start || e.Options.Wait > 0 {
		// The dial would spend its whole wait on the wrong account.
		if len(e.otherPlaces(first.Scope)) > 0 {
			first, _ = e.Locate(ctx, first)
		}
		return first, dial(first)
	}

	homes := e.homesBeyond(ctx, first.Scope)
	var known []resolve.Sighting
	for _, place := range homes.of(first.ID) {
		if _, err := e.Quiet().AWS(ctx, place.Scope); err == nil {
			known = append(known, resolve.Sighting{Target: target.ByID(first.ID, place.Scope), Place: place})
		}
	}
	if len(known) > 0 {
		if tried, err := e.trySightings(known, dial); !mayBeElsewhere(err) {
			return tried, err
		}
		homes.forget(first.ID)
	}

	err := dial(first)
	if !mayBeElsewhere(err) {
		return first, err
	}
	elsewhere, err := e.findElsewhere(ctx, first, err)
	if err != nil {
		return first, err
	}
	return e.trySightings(elsewhere, dial)
}

func (e *Env) trySightings(sightings []resolve.Sighting, dial func(target.Target) error) (_ target.Target, err error) {
	e.announce(sightings[0])
	var tried resolve.Sighting
	for _, tried = range sightings {
		// An account often has a profile that may only read.
		if err = dial(tried.Target); !awsapi.IsDenied(err) {
			break
		}
	}
	return tried.Target, err
}

func (e *Env) tryEach(candidates []target.Target, dial func(target.Target) error) (tried target.Target, err error) {
	count := min(len(candidates), MaxTries)
	tried, err = transport.TryEach(candidates[:count], func(to target.Target) error {
		err := dial(to)
		if transport.IsUnreachable(err) {
			e.Logger.Info("the target is not connected", zap.String("target", to.ID))
		}
		return err
	})
	if count > 1 && transport.IsUnreachable(err) {
		err = fmt.Errorf("tried %d of %d matches, and for each %w", count, len(candidates), err)
	}
	return tried, err
}
