// Package fleet lists the instances of one account or of many, for list, hosts, inventory and the picker.
package fleet

import (
	"cmp"
	"context"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/inventory"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// An Instance is a listed machine, with the place in which it was found.
type Instance struct {
	inventory.Instance
	Place target.Place
	// Profile is the one in effect in the place. It is empty if the credentials belong to no profile.
	Profile string
	// Elsewhere are the other places that have it too, which are other profiles of its account.
	Elsewhere []target.Place
}

// Host returns a name that means this instance alone, and that needs no search if its place has a suffix.
func (i Instance) Host() string {
	region := i.Region
	if !target.IsKnownRegionForm(region) {
		region = ""
	}
	return inventory.JoinLabels(i.ID, region, i.Place.Suffix, "ssm")
}

// A Listing is the instances of some places.
type Listing struct {
	Places    []target.Place
	Instances []Instance // Sorted by place and then by name, with no duplicates.
	Failures  []Failure
}

func placesIn(scopes []target.Scope, suffix string) []target.Place {
	var places []target.Place
	for _, scope := range scopes {
		places = append(places, target.Place{Suffix: suffix, Scope: scope})
	}
	return places
}

// listPlaces lists all the places at once, and keeps what passes the filter.
func listPlaces(ctx context.Context, env *cli.Env, places []target.Place, filter filter) Listing {
	byProfile := map[string][]target.Scope{}
	for _, place := range places {
		byProfile[place.Scope.Profile] = append(byProfile[place.Scope.Profile], place.Scope)
	}
	signIns := &signIns{env: env, oneProfile: len(byProfile) == 1}
	signedIn := map[string]func() (*cli.Env, error){}
	for profile, scopes := range byProfile {
		signedIn[profile] = sync.OnceValues(func() (*cli.Env, error) { return signIns.open(ctx, scopes) })
	}

	listings := make([]Listing, len(places))
	var all sync.WaitGroup
	for n, place := range places {
		all.Go(func() {
			via, err := signedIn[place.Scope.Profile]()
			if err != nil {
				listings[n].Failures = []Failure{{Place: place, Err: err}}
				return
			}
			var configs awsapi.Source = via.Accounts
			if len(places) > 1 {
				configs = withTimeout{configs}
			}
			listings[n] = listPlace(ctx, configs, place, filter)
		})
	}
	all.Wait()
	return merge(places, listings)
}

func listPlace(ctx context.Context, configs awsapi.Source, place target.Place, filter filter) (listing Listing) {
	profile := profileOf(ctx, configs, place.Scope)
	resolver := resolve.New(configs)
	passes, err := filter.in(ctx, resolver, place.Scope)
	if err != nil {
		return Listing{Failures: []Failure{{Place: place, Err: err}}}
	}
	targets, err := resolver.List(ctx, place.Scope)
	if err != nil {
		listing.Failures = []Failure{{Place: place, Err: err, Partial: len(targets) > 0}}
	}
	shareAccount(targets)
	for _, found := range targets {
		if passes(found) {
			listed := inventory.Instance{Target: found, AccountName: cmp.Or(place.Suffix, profile), PartialListing: err != nil}
			listing.Instances = append(listing.Instances, Instance{Instance: listed, Place: place, Profile: profile})
		}
	}
	return listing
}

// profileOf returns the profile that gives the scope its credentials, or "" if they come from elsewhere.
func profileOf(ctx context.Context, configs awsapi.Source, scope target.Scope) string {
	config, err := configs.Config(ctx, scope)
	if err != nil || awsconfig.OriginOf(config).FromEnvironment {
		return ""
	}
	scope.Profile = awsconfig.Options{Profile: scope.Profile}.ProfileName()
	if _, err := configs.Config(ctx, scope); err != nil {
		return "" // The machine has a role, and no default profile.
	}
	return scope.Profile
}

// shareAccount gives nodes the account of the instances beside them, since only EC2 names it.
func shareAccount(targets []target.Target) {
	var account string
	for _, found := range targets {
		account = cmp.Or(account, found.Account)
	}
	for n := range targets {
		targets[n].Account = cmp.Or(targets[n].Account, account)
	}
}

// merge keeps one copy of an instance that several profiles see: the first from a complete listing, if there is one.
func merge(places []target.Place, listings []Listing) Listing {
	merged := Listing{Places: places}
	positions := map[target.Identity]int{}
	for _, listing := range listings {
		merged.Failures = append(merged.Failures, listing.Failures...)
		for _, instance := range listing.Instances {
			switch n, seen := positions[instance.Identity()]; {
			case !seen:
				positions[instance.Identity()] = len(merged.Instances)
				merged.Instances = append(merged.Instances, instance)
			case merged.Instances[n].PartialListing && !instance.PartialListing:
				instance.Elsewhere = append(merged.Instances[n].Elsewhere, merged.Instances[n].Place)
				merged.Instances[n] = instance
			default:
				merged.Instances[n].Elsewhere = append(merged.Instances[n].Elsewhere, instance.Place)
			}
		}
	}
	return merged
}
