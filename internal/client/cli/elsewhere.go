package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// mayBeElsewhere reports whether a dial failed as it would for an id of another account or region.
// A policy that tests tags denies such an id.
func mayBeElsewhere(err error) bool {
	switch awsapi.ErrorCode(err) {
	case "TargetNotConnected", "InvalidTarget", "InvalidInstanceId", "InvalidInstanceID.NotFound":
		return true
	}
	return awsapi.IsDenied(err) || errors.Is(err, target.ErrNoRegion)
}

// findElsewhere returns an id's target as each other place sees it. It returns the failure
// that led here if no place has the id, or if the id's own scope has it after all.
func (e *Env) findElsewhere(ctx context.Context, t target.Target, failure error) ([]resolve.Sighting, error) {
	homes := e.homesBeyond(ctx, t.Scope)
	places := homes.places
	if len(places) == 0 || ctx.Err() != nil {
		return nil, e.notSearchedElsewhere(failure)
	}
	if _, err := e.Accounts.Config(ctx, t.Scope); err != nil {
		return nil, err // A profile that does not exist must not lead to one that does.
	}
	var sightings []resolve.Sighting
	var unanswered, unansweredHere []target.Place
	searches, searchCtx := errgroup.WithContext(ctx)
	searches.Go(func() error {
		sightings, unanswered = homes.search(searchCtx, e.Quiet().Resolver, t.ID)
		return nil
	})
	searches.Go(func() error {
		if errors.Is(failure, target.ErrNotFound) {
			return nil // Its own scope has just been searched.
		}
		var seen []resolve.Sighting
		own := []target.Place{{Scope: t.Scope}}
		if seen, unansweredHere = e.Quiet().Resolver.Locate(searchCtx, t.ID, own); len(seen) > 0 {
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
	if err := e.checkIDIsUnique(sightings[0], unanswered); err != nil {
		return nil, err
	}

	for _, sighting := range sightings {
		if !samePlace(sighting.Facts, sightings[0].Facts) {
			return nil, &hint.Error{
				Problem: fmt.Sprintf("%s is in both %s and %s", t.ID, sightings[0].Place, sighting.Place),
				Hint:    "Choose one with --profile and --region.",
				Flags:   "profile region",
			}
		}
	}
	return sightings, nil
}

// checkIDIsUnique refuses a short id if a region that gave no answer may have another machine with that id.
func (e *Env) checkIDIsUnique(found resolve.Sighting, unanswered []target.Place) error {
	for _, place := range unanswered {
		if place.Scope = e.inEffect(place.Scope); !target.IsUniqueID(found.ID) && place.Scope.Region != found.Region {
			return &hint.Error{
				Problem: fmt.Sprintf("%s is in %s, but %s could not be searched for another", found.ID, found.Place, place),
				Hint:    "A short id is unique only within its region, so give --profile and --region.",
				Flags:   "profile region",
			}
		}
	}
	return nil
}

// notSearchedElsewhere adds a note if a stated profile or region has limited the search.
func (e *Env) notSearchedElsewhere(failure error) error {
	isStated := e.Options.FixesProfile || e.Options.FixesRegion
	if places, _ := e.Places(); len(places) < 2 || !isStated || awsapi.IsDenied(failure) {
		return failure
	}
	return report.ExtendHint("", failure, " "+noteNotSearched)
}

const noteNotSearched = "With no suffix, profile or region stated, the other accounts are searched too."

// samePlace is needed because a short id is unique only within its region.
func samePlace(a, b target.Facts) bool { return a.Region == b.Region && a.Account == b.Account }

func (e *Env) notFoundElsewhere(failure error, places, unanswered []target.Place) error {
	note := "It is in no other account or region that is set up."
	if e.Options.Suffix != "" {
		note = "It is in no other region of that suffix. Without the suffix, the other accounts are searched too."
	} else if e.Options.FixesProfile || e.Options.FixesRegion {
		note = noteNotSearched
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
	return report.ExtendHint("", failure, " "+note)
}
