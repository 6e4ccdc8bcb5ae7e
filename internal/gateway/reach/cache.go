package reach

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	// cacheTTL is short, because a listing does not show that an instance or a tag has changed.
	cacheTTL = 15 * time.Second
	// listingTimeout leaves time for an account with thousands of instances.
	listingTimeout = time.Minute
)

// These bound the listings that one account and region are asked for.
const (
	listingsPerSecond = 2
	listingBurst      = 10
)

// A cache shares AWS's listings, and its failures, among all users. The number of calls to AWS therefore
// depends on the configuration, and not on how often anyone asks. Its zero value is ready to use.
type cache struct {
	mu      sync.Mutex // guards the maps
	entries map[cacheKey]*cacheEntry
	rates   map[target.Scope]*rate.Limiter
	// latest has each scope's last finished listing, once the console has asked for one.
	latest map[target.Scope]*cacheEntry
}

type cacheKey struct {
	scope  target.Scope
	filter string // empty for all the instances
}

type cacheEntry struct {
	done chan struct{} // closed once the rest is set

	instances []target.Target
	err       error
	at        time.Time
}

type fetchFunc func(context.Context) ([]target.Target, error)

// get returns a slice that others share, and that must not be changed.
func (c *cache) get(ctx context.Context, key cacheKey, fetch fetchFunc) ([]target.Target, error) {
	entry := c.join(key, fetch)
	select {
	case <-entry.done:
		return entry.instances, entry.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *cache) join(key cacheKey, fetch fetchFunc) *cacheEntry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[cacheKey]*cacheEntry{}
		c.rates = map[target.Scope]*rate.Limiter{}
	}
	if c.rates[key.scope] == nil {
		c.rates[key.scope] = rate.NewLimiter(listingsPerSecond, listingBurst)
	}
	if c.entries[key] == nil {
		c.entries[key] = &cacheEntry{done: make(chan struct{})}
		go c.fill(key, c.entries[key], c.rates[key.scope], fetch)
	}
	return c.entries[key]
}

// fill does not use the first caller's context, since other callers may be waiting.
func (c *cache) fill(key cacheKey, entry *cacheEntry, limiter *rate.Limiter, fetch fetchFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), listingTimeout)
	defer cancel()
	entry.err = limiter.Wait(ctx)
	if entry.err == nil {
		entry.instances, entry.err = fetch(ctx)
	}
	entry.at = time.Now()
	c.mu.Lock()
	if c.latest != nil && key.filter == "" {
		c.latest[key.scope] = entry
	}
	c.mu.Unlock()
	close(entry.done)
	time.AfterFunc(cacheTTL, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.entries, key)
	})
}

// list may return some instances along with an error.
func (c *Cloud) list(ctx context.Context, scope target.Scope) ([]target.Target, error) {
	return c.cache.get(ctx, cacheKey{scope: scope}, c.lister(scope))
}

func (c *Cloud) lister(scope target.Scope) fetchFunc {
	return func(ctx context.Context) ([]target.Target, error) { return c.Resolver.List(ctx, scope) }
}

// WarmInterval is how often a gateway with a console lists its instances, so that no page waits for that.
const WarmInterval = 5 * time.Minute

// Warm starts a listing of each scope.
func (c *Cloud) Warm(scopes []target.Scope) {
	c.cache.mu.Lock()
	if c.cache.latest == nil {
		c.cache.latest = map[target.Scope]*cacheEntry{}
	}
	maps.DeleteFunc(c.cache.latest, func(_ target.Scope, e *cacheEntry) bool { return time.Since(e.at) > 2*WarmInterval })
	c.cache.mu.Unlock()
	for _, scope := range scopes {
		c.cache.join(cacheKey{scope: scope}, c.lister(scope))
	}
}

// listWarm is list that takes the last good listing, if there is one, and returns its time.
func (c *Cloud) listWarm(ctx context.Context, scope target.Scope) ([]target.Target, time.Time, error) {
	c.cache.mu.Lock()
	latest := c.cache.latest[scope]
	c.cache.mu.Unlock()
	if latest != nil && latest.err == nil && time.Since(latest.at) < WarmInterval+listingTimeout {
		return latest.instances, latest.at, nil
	}
	instances, err := c.list(ctx, scope)
	return instances, time.Now(), err
}

// running puts the instances whose agents are online first. That status lags, so it is only a preference.
func (c *Cloud) running(ctx context.Context, scope target.Scope, targets policy.Targets) ([]target.Target, error) {
	filter := resolve.Filter(targets)
	key := cacheKey{scope: scope, filter: fmt.Sprintf("%q", filter)}
	return c.cache.get(ctx, key, func(ctx context.Context) ([]target.Target, error) {
		found, err := c.Resolver.Running(ctx, scope, filter)
		if err != nil {
			return found, err
		}
		return c.onlineFirst(ctx, found), nil
	})
}

// onlineFirst keeps the order if the agents' state cannot be had. The rules allow each of the targets, and
// the gateway's many users share one request rate.
func (c *Cloud) onlineFirst(ctx context.Context, targets []target.Target) []target.Target {
	if ordered, err := c.Resolver.OnlineFirst(ctx, targets); err == nil {
		return ordered
	}
	return targets
}
