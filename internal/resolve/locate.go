package resolve

import (
	"context"
	"errors"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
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
	type answer struct {
		index int
		found target.Target
		err   error
	}
	arriving := make(chan answer, len(places))
	for i, place := range places {
		go func() {
			found, err := r.Describe(ctx, target.ByID(id, place.Scope))
			arriving <- answer{i, found, err}
		}()
	}

	answers := make([]*answer, len(places))
	for range places {
		select {
		case next := <-arriving:
			answers[next.index] = &next
			if next.err == nil && target.IsUniqueID(id) {
				defer time.AfterFunc(locateGrace, cancel).Stop()
			}
		case <-ctx.Done():
		}
	}
	for i, place := range places {
		switch given := answers[i]; {
		case given != nil && given.err == nil:
			sightings = append(sightings, Sighting{given.found, place})
		case given == nil || !errors.Is(given.err, target.ErrNotFound):
			unanswered = append(unanswered, place)
		}
	}
	return sightings, unanswered
}
