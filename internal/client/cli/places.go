package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Scopes returns the regions of the current account. There are several only with --regions.
func (e *Env) Scopes() []target.Scope { return e.Options.Scopes() }

// Places returns the regions of the current account, and then all the others that are set up.
// Each that is set up has its suffix. The current account is left out if it has no region and
// there are others, as it is for people who have no default profile.
func (e *Env) Places() ([]target.Place, error) {
	blocks, err := setup.AllBlocks(e.State)
	if err != nil {
		return nil, err
	}
	var saved []target.Place
	for _, block := range blocks {
		saved = append(saved, placesOf(block.Block)...)
	}

	var places []target.Place
	seen := map[target.Scope]int{}
	add := func(place target.Place) {
		key := e.inEffect(place.Scope)
		if position, known := seen[key]; known {
			places[position].Suffix = cmp.Or(places[position].Suffix, place.Suffix)
			return
		}
		seen[key] = len(places)
		places = append(places, place)
	}
	for _, scope := range e.Scopes() {
		if e.inEffect(scope).Region != "" || len(saved) == 0 {
			add(target.Place{Suffix: e.Options.Suffix, Scope: scope})
		}
	}
	for _, place := range saved {
		add(place)
	}
	return places, nil
}

// otherPlaces returns where else an id may be, within the suffix, the profile and the regions that are stated.
func (e *Env) otherPlaces(tried target.Scope) []target.Place {
	var places []target.Place
	if e.Options.Suffix == "" {
		// A damaged set-up must not hide why the login failed. doctor and `list --all` report it.
		places, _ = e.Places()
	} else {
		for _, scope := range e.Scopes() {
			places = append(places, target.Place{Suffix: e.Options.Suffix, Scope: scope})
		}
	}
	tried = e.inEffect(tried)
	return slices.DeleteFunc(places, func(place target.Place) bool {
		scope := e.inEffect(place.Scope)
		isStatedRegion := func(stated target.Scope) bool { return stated.Region == scope.Region }
		return scope == tried || e.Options.FixesProfile && scope.Profile != e.Options.Profile ||
			e.Options.FixesRegion && !slices.ContainsFunc(e.Scopes(), isStatedRegion)
	})
}

// LeftOut returns the regions that are set up for a query's profile, and that it does not search.
func (e *Env) LeftOut(query target.Query) (regions []string) {
	places, _ := e.Places() // The settings have been read from the same files.
	profile := e.inEffect(query.Scope).Profile
	for _, place := range places {
		scope := e.inEffect(place.Scope)
		isSearched := func(searched target.Scope) bool { return e.inEffect(searched) == scope }
		if scope.Profile == profile && !slices.ContainsFunc(query.Scopes(), isSearched) {
			regions = append(regions, scope.Region)
		}
	}
	return regions
}

// Where names, for people, the account and the regions that a query searches.
func (e *Env) Where(query target.Query) (account, regions string) {
	var all []string
	for _, scope := range query.Scopes() {
		all = append(all, e.inEffect(scope).Region)
	}
	account = "the environment's account"
	if profile := e.inEffect(query.Scope).Profile; profile != "" {
		account = "profile " + profile
	}
	return account, strings.Join(all, ",")
}

// Coverage says which account and regions a query searches, and which it leaves out.
func (e *Env) Coverage(query target.Query) string {
	account, regions := e.Where(query)
	coverage := account + " in " + regions
	if leftOut := e.LeftOut(query); len(leftOut) > 0 {
		coverage += " (not in " + strings.Join(leftOut, ",") + ")"
	}
	return coverage
}

// inEffect fills in what the environment gives a scope, so that scopes can be compared.
func (e *Env) inEffect(scope target.Scope) target.Scope {
	if scope.Profile != "" && scope.Region != "" {
		return scope
	}
	config, err := e.Accounts.Config(context.Background(), scope)
	if err != nil {
		return scope
	}
	scope.Region = config.Region
	if !awsconfig.OriginOf(config).FromEnvironment {
		scope.Profile = profileName(scope)
	}
	return scope
}

// ScopeToRecord returns a scope that means the same under other variables.
// It has no profile if the credentials have none.
func (e *Env) ScopeToRecord(ctx context.Context, scope target.Scope) target.Scope {
	scope = e.inEffect(scope)
	if _, err := e.Accounts.Config(ctx, scope); err != nil {
		scope.Profile = "" // The machine has a role, and no default profile.
	}
	return scope
}

// placesOf returns the places that a block of the set-up names. One that leaves both profile
// and region to the environment names none.
func placesOf(block setup.Block) []target.Place {
	regions := []string{block.Flag("region")}
	if listed := block.Flag("regions"); listed != "" && regions[0] == "" {
		regions = strings.Split(listed, ",")
	}
	var places []target.Place
	for _, region := range regions {
		scope := target.Scope{Profile: block.Flag("profile"), Region: region}
		if scope != (target.Scope{}) {
			places = append(places, target.Place{Suffix: block.Suffix, Scope: scope})
		}
	}
	return places
}
