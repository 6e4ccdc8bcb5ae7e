package fleet

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A filter narrows a listing to what any reading of a query matches. The zero value lets everything pass.
type filter struct {
	readings []target.Query
	// exact matches each name as a target does, and not as a substring.
	exact bool
	// everywhere applies each reading in every scope, and not only in its own.
	everywhere bool
}

// An Extent says how far a search goes. The zero value is the current account.
type Extent struct {
	// All means every account that is set up.
	All bool
	// Regions, with All, take the place of those that are set up.
	Regions []string
	// Exact takes the word as a target, and not as a part of a name.
	Exact bool
}

// Search lists what a query's word resembles. A suffix or a region in the word narrows the extent.
func Search(ctx context.Context, env *cli.Env, query target.Query, extent Extent) (Listing, error) {
	// A reading with the same name only adds regions, to find an ambiguity. A listing must not grow by those.
	readings := slices.DeleteFunc(query.Readings()[1:], func(other target.Query) bool { return other.Name == query.Name })
	wanted := filter{readings: slices.Insert(readings, 0, query.Readings()[0]), exact: extent.Exact}

	host := target.ParseHost(query.Word, env.Options.Suffix)
	if !extent.All || host.Suffixed {
		return listPlaces(ctx, env, wanted.places(env.Options.Suffix), wanted), nil
	}
	places, err := env.Places()
	if err != nil {
		return Listing{}, err
	}
	if host.Region != "" {
		extent.Regions = []string{host.Region}
	}
	if len(extent.Regions) > 0 {
		places = inRegions(places, extent.Regions)
	}
	wanted.everywhere = true
	return withoutAbsentDefault(listPlaces(ctx, env, places, wanted)), nil
}

// SearchExactly lists the machines that a query stands for.
func SearchExactly(ctx context.Context, env *cli.Env, query target.Query) Listing {
	wanted := filter{readings: query.Readings(), exact: true}
	return listPlaces(ctx, env, wanted.places(env.Options.Suffix), wanted)
}

func (f filter) places(suffix string) []target.Place {
	var scopes []target.Scope
	for _, reading := range f.readings {
		for _, scope := range reading.Scopes() {
			if !slices.Contains(scopes, scope) {
				scopes = append(scopes, scope)
			}
		}
	}
	return placesIn(scopes, suffix)
}

// inRegions returns one place in each region for each of the places' profiles.
func inRegions(places []target.Place, regions []string) []target.Place {
	var moved []target.Place
	for _, place := range places {
		for _, region := range regions {
			place.Scope.Region = region
			if !slices.Contains(moved, place) {
				moved = append(moved, place)
			}
		}
	}
	return moved
}

// withoutAbsentDefault drops the default profile's failure if that has no credentials, as is common with a profile for
// each account. The failure stays if no other place was searched.
func withoutAbsentDefault(listing Listing) Listing {
	rest := Listing{Places: slices.Clone(listing.Places), Instances: listing.Instances}
	for _, failure := range listing.Failures {
		profile := awsconfig.Options{Profile: failure.Place.Scope.Profile}.ProfileName()
		if failure.Place.Suffix != "" || profile != "default" || !errors.Is(failure.Err, awsconfig.ErrNoCredentials) {
			rest.Failures = append(rest.Failures, failure)
			continue
		}
		rest.Places = slices.DeleteFunc(rest.Places, func(place target.Place) bool { return place == failure.Place })
	}
	if len(rest.Places) == 0 {
		return listing
	}
	return rest
}

// in returns the test for one scope's instances. Tags and groups go to the resolver, so that they
// select here just what they select in other commands.
func (f filter) in(
	ctx context.Context, resolver resolve.Resolver, scope target.Scope,
) (func(target.Target) bool, error) {
	if len(f.readings) == 0 {
		return func(target.Target) bool { return true }, nil
	}
	var parts []string
	ids := map[string]bool{}
	for _, reading := range f.readings {
		switch {
		case !f.everywhere && !slices.Contains(reading.Scopes(), scope):
		case !f.exact && !target.IsSelector(reading.Name):
			parts = append(parts, reading.Name)
		default:
			matches, err := resolver.FindAll(ctx, target.Query{Name: reading.Name, Word: reading.Word, Scope: scope})
			if err != nil && !errors.Is(err, target.ErrNotFound) {
				return nil, err
			}
			for _, match := range matches {
				ids[match.ID] = true
			}
		}
	}
	return func(t target.Target) bool {
		return ids[t.ID] || slices.ContainsFunc(parts, func(part string) bool { return resembles(t, part) })
	}, nil
}

// resembles looks for a part of the name, a whole tag value, or the start of an id or an address.
func resembles(t target.Target, text string) bool {
	text = strings.ToLower(text)
	facts := t.Facts
	if strings.Contains(strings.ToLower(t.Name), text) || strings.EqualFold(facts.PrivateDNS, text) {
		return true
	}
	for _, value := range facts.Tags {
		if strings.EqualFold(value, text) {
			return true
		}
	}
	if _, err := netip.ParseAddr(text); err == nil {
		return facts.PrivateIP == text
	}
	return strings.Contains(text, "-") && strings.HasPrefix(t.ID, text) ||
		strings.Contains(text, ".") && strings.HasPrefix(facts.PrivateIP, text)
}
