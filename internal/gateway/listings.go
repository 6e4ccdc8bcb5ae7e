package gateway

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// These bound the listings that one account and region are asked for.
const (
	listingsPerSecond = 2
	listingBurst      = 10
)

// These bound the listings that one user is given, each of which takes time and memory to write.
const (
	userListingsPerSecond = 1
	userListingBurst      = 20
	maxOpenListings       = 8
)

// listings shares AWS's answers, and its failures, among all users for a moment. What they cost
// therefore depends on the configuration, and not on how often anyone asks. Its zero value is ready to use.
type listings struct {
	users userRates
	open  tally

	mu     sync.Mutex // guards the maps
	recent map[listingKey]*recentListing
	rates  map[target.Scope]*rate.Limiter
}

type listingKey struct {
	scope  target.Scope
	filter string // empty for all the instances
}

type recentListing struct {
	done chan struct{} // closed once the rest is set

	instances []target.Target
	err       error
}

type fetchFunc func(context.Context) ([]target.Target, error)

// take fails if the user is past their allowance. Until release, the listing counts as open.
func (l *listings) take(user string) (release func(), ok bool) {
	if !l.users.of(user, userListingsPerSecond, userListingBurst).Allow() {
		return nil, false
	}
	return l.open.take(user, maxOpenListings)
}

// get returns a slice that others share, and that must not be changed.
func (l *listings) get(ctx context.Context, key listingKey, fetch fetchFunc) ([]target.Target, error) {
	listing := l.join(key, fetch)
	select {
	case <-listing.done:
		return listing.instances, listing.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *listings) join(key listingKey, fetch fetchFunc) *recentListing {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recent == nil {
		l.recent = map[listingKey]*recentListing{}
		l.rates = map[target.Scope]*rate.Limiter{}
	}
	if l.rates[key.scope] == nil {
		l.rates[key.scope] = rate.NewLimiter(listingsPerSecond, listingBurst)
	}
	if l.recent[key] == nil {
		l.recent[key] = &recentListing{done: make(chan struct{})}
		go l.fill(key, l.recent[key], l.rates[key.scope], fetch)
	}
	return l.recent[key]
}

// fill outlives whoever asked first, since others may be waiting.
func (l *listings) fill(key listingKey, listing *recentListing, limiter *rate.Limiter, fetch fetchFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), listingTimeout)
	defer cancel()
	listing.err = limiter.Wait(ctx)
	if listing.err == nil {
		listing.instances, listing.err = fetch(ctx)
	}
	close(listing.done)
	time.AfterFunc(listingLife, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.recent, key)
	})
}

// list may return some instances along with an error.
func (c *cloud) list(ctx context.Context, scope target.Scope) ([]target.Target, error) {
	return c.listings.get(ctx, listingKey{scope: scope}, func(ctx context.Context) ([]target.Target, error) {
		return c.resolver.List(ctx, scope)
	})
}

// running puts the instances whose agents are online first. That status lags, so it is only a preference.
func (c *cloud) running(ctx context.Context, scope target.Scope, targets policy.Targets) ([]target.Target, error) {
	filter := resolve.Filter(targets)
	key := listingKey{scope: scope, filter: fmt.Sprintf("%q", filter)}
	return c.listings.get(ctx, key, func(ctx context.Context) ([]target.Target, error) {
		found, err := c.resolver.Running(ctx, scope, filter)
		if err != nil {
			return found, err
		}
		return c.onlineFirst(ctx, found), nil
	})
}

// onlineFirst keeps the order if the agents' state cannot be had. The rules allow each of the targets, and
// the gateway's many users share one request rate.
func (c *cloud) onlineFirst(ctx context.Context, targets []target.Target) []target.Target {
	if ordered, err := c.resolver.OnlineFirst(ctx, targets); err == nil {
		return ordered
	}
	return targets
}
