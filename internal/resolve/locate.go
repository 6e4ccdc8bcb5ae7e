package resolve

import (
	"context"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	// locateTimeout bounds the search for an id. It leaves time to get credentials for each account.
	locateTimeout = 15 * time.Second
	// locateGrace is how long the other places may take once one has found the id. They can only add
	// another profile for the same account.
	locateGrace = 500 * time.Millisecond
)

// A Sighting is a target, seen from one place.
type Sighting struct {
	target.Target
	Place target.Place
}

// Locate looks for an id in all the places at once. It returns every sighting, in the places'
// order, and the places that gave no answer. One that fails or hangs does not hold up the rest,
// unless the id is short, since any place may then have another machine with it.
func (r Resolver) Locate(
	ctx context.Context, id string, places []target.Place,
) (sightings []Sighting, unanswered []target.Place) {
	ctx, cancel := context.WithTimeout(ctx, locateTimeout)
	defer cancel()
	var scopes []target.Scope
	for _, place := range places {
		scopes = append(scopes, place.Scope)
	}
	found, errs := askAll(ctx, scopes, func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
		described, err := r.Describe(ctx, target.ByID(id, scope))
		if err == nil && target.IsUniqueID(id) {
			time.AfterFunc(locateGrace, cancel)
		}
		return []target.Target{described}, err
	})
	for i, place := range places {
		if errs[i] == nil {
			sightings = append(sightings, Sighting{found[i][0], place})
		} else if isFailure(errs[i]) {
			unanswered = append(unanswered, place)
		}
	}
	return sightings, unanswered
}
