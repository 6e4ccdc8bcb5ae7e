package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	// homeLife is how long the places where an id was found are kept. It cannot move, but profiles change.
	homeLife = 24 * time.Hour
	// searchLockTimeout keeps a search that hangs from holding up the others.
	searchLockTimeout = 3 * time.Second
	// likelyTimeout keeps a likely place that hangs from holding up the search of the others.
	likelyTimeout = 2 * time.Second
	// latestHome is the record of whichever id was found last.
	latestHome = "latest"
)

// homes remembers where ids were found that their own scope lacked. A short id is never remembered,
// since another region may gain one too.
type homes struct {
	dir    statedir.Dir
	key    string
	region string // the scope's own
	places []target.Place
}

// homesBeyond returns the records for one scope, under the credentials that it now has.
func (e *Env) homesBeyond(ctx context.Context, scope target.Scope) homes {
	places := e.otherPlaces(scope)
	config, _ := e.Accounts.Config(ctx, scope) // Many have no default profile.
	key := fmt.Sprint(places, awsconfig.Fingerprint(config), config.Region)
	return homes{e.State.Sub("homes"), key, config.Region, places}
}

func (h homes) of(id string) (found []target.Place) {
	positions, _ := statedir.Load[[]int](h.dir, statedir.Name(id, h.key))
	for position, place := range h.places {
		if slices.Contains(positions, position) {
			found = append(found, place)
		}
	}
	return found
}

func (h homes) remember(id string, sightings []resolve.Sighting) {
	var positions []int
	for _, sighting := range sightings {
		positions = append(positions, slices.Index(h.places, sighting.Place))
	}
	h.dir.Sweep(homeLife)
	for _, name := range []string{id, latestHome} {
		_ = statedir.Save(h.dir, statedir.Name(name, h.key), positions) // Without it, the next search is as wide.
	}
}

func (h homes) forget(id string) {
	for _, name := range []string{id, latestHome} {
		_ = os.Remove(h.dir.Path(statedir.Name(name, h.key)))
	}
}

// search asks the likeliest places first, since a playbook's hosts are mostly in one account.
// Its forks search one at a time, so that the first to find that account spares the others.
func (h homes) search(
	ctx context.Context, resolver resolve.Resolver, id string,
) (sightings []resolve.Sighting, unanswered []target.Place) {
	if !target.IsUniqueID(id) {
		return resolver.Locate(ctx, id, h.places)
	}
	// A likely place that is slow to answer is asked again with the rest.
	left := slices.Clone(h.places)
	isWhere := func(isLikely func(target.Place) bool) bool {
		likely := slices.DeleteFunc(slices.Clone(left), func(p target.Place) bool { return !isLikely(p) })
		ctx, cancel := context.WithTimeout(ctx, likelyTimeout)
		defer cancel()
		sightings, unanswered = resolver.Locate(ctx, id, likely)
		left = slices.DeleteFunc(left, func(p target.Place) bool { return isLikely(p) && !slices.Contains(unanswered, p) })
		return len(sightings) > 0
	}
	isAt := func(places []target.Place) bool {
		return isWhere(func(p target.Place) bool { return slices.Contains(places, p) })
	}
	if !isAt(h.of(id)) && !isAt(h.of(latestHome)) {
		locking, cancel := context.WithTimeout(ctx, searchLockTimeout)
		defer cancel()
		defer h.dir.Lock(locking, latestHome)()
		latest := h.of(latestHome)
		inLatestAccount := func(p target.Place) bool {
			return slices.ContainsFunc(latest, func(l target.Place) bool { return l.Scope.Profile == p.Scope.Profile })
		}
		inOwnRegion := func(p target.Place) bool { return p.Scope.Region == h.region }
		if !isAt(latest) && !isWhere(inLatestAccount) && !isWhere(inOwnRegion) {
			if sightings, unanswered = resolver.Locate(ctx, id, left); len(sightings) == 0 {
				return nil, unanswered
			}
		}
	}
	h.remember(id, sightings)
	return sightings, unanswered
}
