package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/proxy"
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
		return candidates, err
	}
	if _, err = e.AWS(ctx, query.Scope); err == nil {
		return candidates, nil
	}
	// People with many profiles often have no default one.
	elsewhere, err := e.findElsewhere(ctx, target.ByID(query.Name, query.Scope), err)
	return elsewhere[:min(1, len(elsewhere))], err
}

// Select finds the machines of a command for many, with their facts. Only an id that we may not look up has none.
func (e *Env) Select(ctx context.Context, query target.Query) (resolve.Selection, error) {
	if !target.IsID(query.Name) {
		query, err := e.signIn(ctx, query)
		if err != nil {
			return resolve.Selection{}, err
		}
		return e.Resolver.Select(ctx, query)
	}
	found, err := e.Resolve(ctx, query)
	if err != nil {
		return resolve.Selection{}, err
	}
	found, err = e.Locate(ctx, found)
	if err != nil && !errors.Is(err, proxy.ErrDenied) {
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
// places that are set up.
func (e *Env) Locate(ctx context.Context, t target.Target) (target.Target, error) {
	if t.Facts != nil {
		return t, nil
	}
	_, err := e.AWS(ctx, t.Scope)
	if err == nil {
		t, err = e.Resolver.Describe(ctx, t)
	}
	if err == nil {
		return t, nil
	}
	elsewhere, err := e.findElsewhere(ctx, t, err)
	if err != nil {
		return t, err
	}
	return elsewhere[0], nil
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
	first := candidates[0]
	if len(candidates) > 1 || first.Facts != nil || !target.IsID(first.ID) {
		return e.tryEach(candidates, dial)
	}
	if e.Options.Start || e.Options.Wait > 0 {
		// The dial would spend its whole wait on the wrong account.
		if len(e.otherPlaces(first.Scope)) > 0 {
			first, _ = e.Locate(ctx, first)
		}
		return first, dial(first)
	}

	err := dial(first)
	if !mayBeElsewhere(err) {
		return first, err
	}
	elsewhere, err := e.findElsewhere(ctx, first, err)
	if err != nil {
		return first, err
	}
	var tried target.Target
	for _, tried = range elsewhere {
		// An account often has a profile that may only read.
		if err = dial(tried); !errors.Is(err, proxy.ErrDenied) {
			break
		}
	}
	return tried, err
}

func (e *Env) tryEach(candidates []target.Target, dial func(target.Target) error) (tried target.Target, err error) {
	count := min(len(candidates), MaxTries)
	for _, tried = range candidates[:count] {
		if err = dial(tried); !awsapi.IsNotConnected(err) && !errors.Is(err, transport.ErrUnreachable) {
			return tried, err
		}
		e.Logger.Info("the target is not connected", zap.String("target", tried.ID))
	}
	if count > 1 {
		err = fmt.Errorf("tried %d of %d matches, and for each %w", count, len(candidates), err)
	}
	return tried, err
}

// mayBeElsewhere reports whether a dial failed as it would for an id of another account or region.
// A policy that tests tags denies such an id.
func mayBeElsewhere(err error) bool {
	switch awsapi.ErrorCode(err) {
	case "TargetNotConnected", "InvalidTarget", "InvalidInstanceId", "InvalidInstanceID.NotFound":
		return true
	}
	return errors.Is(err, proxy.ErrDenied) || errors.Is(err, target.ErrNoRegion)
}

// findElsewhere returns an id's target as each other place sees it, and says where that is. If
// there is none, or the id's own scope has it after all, the failure that led here stands.
func (e *Env) findElsewhere(ctx context.Context, t target.Target, failure error) ([]target.Target, error) {
	places := e.otherPlaces(t.Scope)
	if len(places) == 0 || ctx.Err() != nil {
		return nil, e.notSearchedElsewhere(failure)
	}
	if _, err := e.Accounts.Config(ctx, t.Scope); err != nil {
		return nil, err // A profile that does not exist must not lead to one that does.
	}
	var sightings []resolve.Sighting
	var unanswered, unansweredHere []target.Place
	searches, searchCtx := errgroup.WithContext(ctx)
	quiet := e.Quiet().Resolver
	searches.Go(func() error {
		sightings, unanswered = quiet.Locate(searchCtx, t.ID, places)
		return nil
	})
	searches.Go(func() error {
		var seen []resolve.Sighting
		if seen, unansweredHere = quiet.Locate(searchCtx, t.ID, []target.Place{{Scope: t.Scope}}); len(seen) > 0 {
			return failure
		}
		return nil
	})
	if err := searches.Wait(); err != nil {
		return nil, err
	}
	if len(sightings) == 0 {
		return nil, e.notFoundElsewhere(failure, places, unanswered)
	}
	if !errors.Is(failure, target.ErrNoRegion) && !errors.Is(failure, awsconfig.ErrNoCredentials) {
		unanswered = append(unanswered, unansweredHere...)
	}
	if err := e.checkOnlyBearer(sightings[0], unanswered); err != nil {
		return nil, err
	}

	var found []target.Target
	for _, sighting := range sightings {
		if !sameHome(sighting.Known(), sightings[0].Known()) {
			return nil, &hint.Error{
				Problem: fmt.Sprintf("%s is in both %s and %s", t.ID, sightings[0].Place, sighting.Place),
				Hint:    "Choose one with --profile and --region.",
			}
		}
		found = append(found, sighting.Target)
	}
	if _, told := e.toldOf.LoadOrStore(t.ID, true); !told && !e.process.Follower {
		Tell(fmt.Sprintf("found %s in %s", t.ID, sightings[0].Place))
	}
	return found, nil
}

// checkOnlyBearer refuses a short id if a region that gave no answer may have another machine with that id.
func (e *Env) checkOnlyBearer(found resolve.Sighting, unanswered []target.Place) error {
	for _, place := range unanswered {
		if place.Scope = e.inEffect(place.Scope); !target.IsUniqueID(found.ID) && place.Scope.Region != found.Known().Region {
			return &hint.Error{
				Problem: fmt.Sprintf("%s is in %s, but %s could not be searched for another", found.ID, found.Place, place),
				Hint:    "A short id is unique only within its region, so give --profile and --region.",
			}
		}
	}
	return nil
}

// notSearchedElsewhere says so where the user's own words have kept the search from other accounts and regions.
func (e *Env) notSearchedElsewhere(failure error) error {
	isStated := e.Options.FixesProfile || e.Options.FixesRegion
	if places, _ := e.Places(); len(places) < 2 || !isStated || errors.Is(failure, proxy.ErrDenied) {
		return failure
	}
	return &notedError{failure: failure, hint: Explain(failure).Hint + " " + noteStayed}
}

const noteStayed = "With no suffix, profile or region stated, the other accounts are searched too."

// sameHome is needed because a short id is unique only within its region.
func sameHome(a, b target.Facts) bool { return a.Region == b.Region && a.AWSAccount == b.AWSAccount }

func (e *Env) notFoundElsewhere(failure error, places, unanswered []target.Place) error {
	explained := Explain(failure)
	note := "It is in no other account or region that is set up."
	if e.Options.Suffix != "" {
		note = "It is in no other region of that suffix. Without the suffix, the other accounts are searched too."
	} else if e.Options.FixesProfile || e.Options.FixesRegion {
		note = noteStayed
	}
	if len(unanswered) > 0 {
		var profiles []string
		for _, place := range unanswered {
			profiles = append(profiles, profileName(place.Scope))
		}
		slices.Sort(profiles)
		note = fmt.Sprintf("Of %d other places that are set up, %d could not be searched, under these profiles: %s. "+
			"`ssm-proxy list --all` says why.", len(places), len(unanswered), strings.Join(slices.Compact(profiles), ", "))
	}
	return &notedError{failure: failure, hint: explained.Hint + " " + note}
}

// A notedError is a failure whose hint is complete.
type notedError struct {
	failure error
	hint    string
}

func (e *notedError) Error() string { return e.failure.Error() }

func (e *notedError) Unwrap() error { return e.failure }
