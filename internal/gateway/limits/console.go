package limits

import "golang.org/x/time/rate"

// These bound one user's requests to the console. A page may read a year's records, so few may be under way at once.
const (
	pagesPerSecond = 5
	pageBurst      = 100
	maxOpenPages   = 6
	maxOpenSockets = 16
)

// TakePage counts one of a user's requests to the console, which is under way until release.
func (l *Limits) TakePage(user string, isSocket bool) (release func(), ok bool) {
	switch {
	case !l.pagesByUser.of(user, pagesPerSecond, pageBurst).Allow():
		return nil, false
	case isSocket:
		return l.openSockets.take(user, maxOpenSockets)
	}
	return l.openPages.take(user, maxOpenPages)
}

// These bound the requests from one source that turn out to be nobody's. Each may cost a read of the store.
const (
	strangersPerSecond = 5
	strangerBurst      = 100
)

// Strangers returns the limiter of a source. Do not keep it, since an idle one is dropped.
func (l *Limits) Strangers(source string) *rate.Limiter {
	return l.strangers.of(source, strangersPerSecond, strangerBurst)
}

// These bound the console's TCP connections.
const (
	maxWebConnectionsPerSource = 256
	maxWebConnections          = 2048
)

// TakeWebConnection counts a connection to the console. The source is empty for a proxy, which brings everyone's.
func (l *Limits) TakeWebConnection(source string) (release func(), ok bool) {
	releaseTotal, ok := l.webConnections.take("", maxWebConnections)
	if !ok || source == "" {
		return releaseTotal, ok
	}
	releaseSource, ok := l.webConnections.take(source, maxWebConnectionsPerSource)
	return both(releaseTotal, releaseSource, ok)
}
