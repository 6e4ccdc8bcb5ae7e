// Package limits caps what clients may use: handshakes, connections, channels, rates and memory.
package limits

import (
	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/pace/fairqueue"
)

// Limits counts what all clients have in use. It reads the configuration at each call.
type Limits struct {
	// Budget counts memory and temporary files.
	Budget *budget.Pool

	config func() *config.Config

	handshakes           counter
	handshakesBySource   sourceQueues
	signIns              counter // for each source, and under "" in all
	connectionsByUser    counter
	channelsByConnection counter
	channelsByUser       counter
	openListings         counter
	openPages            counter
	openSockets          counter
	webConnections       counter // for each source, and under "" in all

	anonymousDenials *rate.Limiter
	denialsByUser    userRates
	fileEventsByUser userRates
	listingsByUser   userRates
	pagesByUser      userRates
	strangers        userRates // by source
	signInsByUser    userRates
	sessionsByUser   userRates
	sessions         *fairqueue.Queue
	quotas           pace.Pacers[quotaKey]
}

// New returns limits with nothing in use.
func New(current func() *config.Config) *Limits {
	return &Limits{
		Budget: budget.NewPool(func() budget.Limits {
			sizes := current().Limits.Budget
			return budget.Limits{
				Memory:        int64(sizes.Memory),
				MemoryPerUser: int64(sizes.MemoryPerUser),
				Spool:         int64(sizes.Spool),
				SpoolPerUser:  int64(sizes.SpoolPerUser),
			}
		}),
		config:           current,
		anonymousDenials: rate.NewLimiter(denialsPerSecond, anonymousDenialBurst),
		sessions:         fairqueue.NewQueue(),
	}
}

// TakeConnection counts one of a user's connections.
func (l *Limits) TakeConnection(user string) (release func(), ok bool) {
	return l.connectionsByUser.take(user, l.config().Limits.ConnectionsPerUser)
}

// TakeChannel counts a channel, against its connection and its user.
func (l *Limits) TakeChannel(connectionID, user string) (release func(), ok bool) {
	allowed := l.config().Limits
	releaseConnection, ok := l.channelsByConnection.take(connectionID, allowed.ChannelsPerConnection)
	if !ok {
		return nil, false
	}
	releaseUser, ok := l.channelsByUser.take(user, allowed.ChannelsPerUser)
	return both(releaseConnection, releaseUser, ok)
}

// both joins two releases, or undoes the first if the second could not be had.
func both(first, second func(), ok bool) (release func(), _ bool) {
	if !ok {
		first()
		return nil, false
	}
	return func() {
		second()
		first()
	}, true
}

// These bound the listings that one user is given, each of which takes time and memory to write.
const (
	userListingsPerSecond = 1
	userListingBurst      = 20
	maxOpenListings       = 8
)

// TakeListing counts a listing or a menu, which is open until release.
func (l *Limits) TakeListing(user string) (release func(), ok bool) {
	if !l.listingsByUser.of(user, userListingsPerSecond, userListingBurst).Allow() {
		return nil, false
	}
	return l.openListings.take(user, maxOpenListings)
}

// These bound the sign-ins that one workload's jobs can store.
const (
	jobSignInsPerSecond = 1
	jobSignInBurst      = 500
)

// AllowJob counts a job's sign-in, and reports whether its workload is still within the rate.
func (l *Limits) AllowJob(workload string) bool {
	return l.signInsByUser.of(workload, jobSignInsPerSecond, jobSignInBurst).Allow()
}

// These keep denials from filling the audit log's disk.
const (
	denialsPerSecond     = 10
	userDenialBurst      = 500 // for each user
	anonymousDenialBurst = 100 // for all who have not authenticated, together
)

// AllowDenial counts a denial, and reports whether the user is still within the rate.
func (l *Limits) AllowDenial(user string) bool {
	return l.denialsByUser.of(user, denialsPerSecond, userDenialBurst).Allow()
}

// AllowAnonymousDenial is AllowDenial for clients that have not authenticated.
func (l *Limits) AllowAnonymousDenial() bool { return l.anonymousDenials.Allow() }

// A user's transfers slow down to this many files a second, so that they cannot flood the audit log.
const (
	fileEventsPerSecond = 500
	fileEventBurst      = 10_000
)

// FileEvents returns the limiter of a user's file events. Do not keep it, since an idle one is dropped.
func (l *Limits) FileEvents(user string) *rate.Limiter {
	return l.fileEventsByUser.of(user, fileEventsPerSecond, fileEventBurst)
}
