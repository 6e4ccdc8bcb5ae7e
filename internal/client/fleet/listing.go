// Package fleet lists the instances of one account or of many, for list, hosts, inventory and the picker.
package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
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
}

// Host returns a name that means this instance alone, and that needs no search if its place has a suffix.
func (i Instance) Host() string {
	region := i.Region
	if !target.IsKnownRegionForm(region) {
		region = ""
	}
	return inventory.JoinLabels(i.ID, region, i.Place.Suffix, "ssm")
}

// A Failure is a place that could not be listed in full.
type Failure struct {
	Place target.Place
	Err   error
	// Partial says that one of EC2 and Systems Manager gave some instances all the same.
	Partial bool
}

// A Listing is what some places hold.
type Listing struct {
	Places    []target.Place
	Instances []Instance // Each is here once, in the order of the places and then of the names.
	Failures  []Failure
}

// CurrentPlaces returns the regions of the current account.
func CurrentPlaces(env *cli.Env) []target.Place { return placesIn(env.Scopes(), env.Options.Suffix) }

func placesIn(scopes []target.Scope, suffix string) []target.Place {
	var places []target.Place
	for _, scope := range scopes {
		places = append(places, target.Place{Suffix: suffix, Scope: scope})
	}
	return places
}

// ListPlaces lists all the places at once, and keeps what passes the filter.
func ListPlaces(ctx context.Context, env *cli.Env, places []target.Place, filter Filter) Listing {
	byProfile := map[string][]target.Scope{}
	for _, place := range places {
		byProfile[place.Scope.Profile] = append(byProfile[place.Scope.Profile], place.Scope)
	}
	signIns := &signIns{env: env, alone: len(byProfile) == 1}
	signedIn := map[string]func() (*cli.Env, error){}
	for profile, scopes := range byProfile {
		signedIn[profile] = sync.OnceValues(func() (*cli.Env, error) { return signIns.open(ctx, scopes) })
	}

	answers := make([]answer, len(places))
	var all sync.WaitGroup
	for n, place := range places {
		all.Go(func() {
			via, err := signedIn[place.Scope.Profile]()
			if err != nil {
				answers[n].err = err
				return
			}
			var configs awsapi.Source = via.Accounts
			if len(places) > 1 {
				configs = impatient{configs}
			}
			answers[n] = listPlace(ctx, configs, place, filter)
		})
	}
	all.Wait()
	return merge(places, answers)
}

// An answer is what one place gave.
type answer struct {
	instances []Instance
	err       error
	partial   bool
}

func listPlace(ctx context.Context, configs awsapi.Source, place target.Place, filter Filter) answer {
	profile := profileOf(ctx, configs, place.Scope)
	account := cmp.Or(place.Suffix, profile)
	resolver := resolve.New(configs)
	passes, err := filter.in(ctx, resolver, place.Scope)
	if err != nil {
		return answer{err: err}
	}
	targets, err := resolver.List(ctx, place.Scope)
	shareAccount(targets)
	given := answer{err: err, partial: err != nil && len(targets) > 0}
	for _, found := range targets {
		if passes(found) {
			listed := inventory.Instance{Target: found, AccountName: account, PartialListing: given.partial}
			given.instances = append(given.instances, Instance{listed, place, profile})
		}
	}
	return given
}

// profileOf returns a name by which the scope's credentials can be asked for, if there is one.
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
		account = cmp.Or(account, found.Facts.Account)
	}
	for _, found := range targets {
		found.Facts.Account = cmp.Or(found.Facts.Account, account)
	}
}

// merge gives an instance that several profiles see to the first of them whose answer is whole.
func merge(places []target.Place, answers []answer) Listing {
	listing := Listing{Places: places}
	type key struct{ region, id string } // A short id is unique only within its region.
	type sighting struct {
		position int
		partial  bool
	}
	seen := map[key]sighting{}
	for n, given := range answers {
		if given.err != nil {
			listing.Failures = append(listing.Failures, Failure{places[n], given.err, given.partial})
		}
		for _, instance := range given.instances {
			same := key{instance.Region, instance.ID}
			earlier, known := seen[same]
			switch {
			case !known:
				seen[same] = sighting{len(listing.Instances), given.partial}
				listing.Instances = append(listing.Instances, instance)
			case earlier.partial && !given.partial:
				seen[same] = sighting{earlier.position, false}
				listing.Instances[earlier.position] = instance
			}
		}
	}
	return listing
}

// Failed reports whether no place gave anything.
func (l Listing) Failed() bool {
	return len(l.Failures) == len(l.Places) && !slices.ContainsFunc(l.Failures, func(f Failure) bool { return f.Partial })
}

// Report tells the user of the failures, and returns what the command should end with. Those
// that have one cause are named together.
func (l Listing) Report(env *cli.Env) error {
	if len(l.Failures) == 0 {
		return nil
	}
	for rest := slices.Clone(l.Failures); len(rest) > 0; {
		first := rest[0]
		var regions, profiles []string
		rest = slices.DeleteFunc(rest, func(other Failure) bool {
			if !first.isLike(other) {
				return false
			}
			scope := other.Place.Scope
			regions = appendNew(regions, scope.Region)
			profiles = appendNew(profiles, awsconfig.Options{Profile: scope.Profile}.ProfileName())
			return true
		})
		_ = env.Out.Error(first.describe(env, regions, profiles))
	}
	return report.ErrReported
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (f Failure) isLike(other Failure) bool {
	alike := other.Place.Scope.Profile == f.Place.Scope.Profile &&
		report.Explain(other.Err).Problem == report.Explain(f.Err).Problem
	return other.Partial == f.Partial && (alike || awsconfig.SameSignIn(f.Err, other.Err))
}

func (f Failure) describe(env *cli.Env, regions, profiles []string) error {
	action := "cannot list instances"
	if f.Partial {
		action = "the list is incomplete"
	}
	switch {
	case len(profiles) > 1:
		return fmt.Errorf("%s (profiles %s, which share one sign-in): %w", action, strings.Join(profiles, ", "), f.Err)
	case len(regions) > 1:
		return fmt.Errorf("%s (regions %s, profile %s): %w", action, strings.Join(regions, ","), profiles[0], f.Err)
	}
	return env.Failed(action, f.Place.Scope, f.Err)
}
