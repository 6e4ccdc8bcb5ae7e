package limits

import (
	"cmp"
	"context"
	"net/netip"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

// SourceOf counts an IPv6 /64 as one source, since one machine can have it all.
func SourceOf(ip netip.Addr) string {
	if ip.Is6() {
		return netip.PrefixFrom(ip, 64).Masked().String()
	}
	return ip.String()
}

// TakeHandshake counts a handshake against the limit for all sources.
func (l *Limits) TakeHandshake() (release func(), ok bool) {
	return l.handshakes.take("", l.config().Limits.Handshakes)
}

// AwaitHandshake waits for one of a source's slots, and then calls TakeHandshake. A connection that waits
// does not count against the total, or one source could use it all up.
func (l *Limits) AwaitHandshake(ctx context.Context, source string) (release func(), ok bool) {
	releaseSource, ok := l.handshakesBySource.await(ctx, source, l.config().Limits.HandshakesPerSource)
	if !ok {
		return nil, false
	}
	releaseTotal, ok := l.TakeHandshake()
	return both(releaseSource, releaseTotal, ok)
}

// TakeSignIn counts a sign-in that is under way.
func (l *Limits) TakeSignIn(source string) (release func(), ok bool) {
	sso := cmp.Or(l.config().SSO, &config.DefaultSignIns)
	releaseSource, ok := l.signIns.take(source, sso.MaxPendingPerSource)
	if !ok {
		return nil, false
	}
	releaseTotal, ok := l.signIns.take("", sso.MaxPending)
	return both(releaseSource, releaseTotal, ok)
}

// These bound the connections that wait to begin a handshake. Each costs only a socket and a goroutine.
const (
	maxWaitingPerSource = 1024
	maxWaiting          = 4096
)

// sourceQueues queues each source's connections for a handshake slot. Its zero value is ready to use.
type sourceQueues struct {
	waiting counter

	mu     sync.Mutex // guards lines, and each one's members
	queues map[string]*sourceQueue
}

type sourceQueue struct {
	slots   chan struct{} // holds a value for each handshake under way
	members int           // the connections that have a slot or wait for one
}

func (s *sourceQueues) await(ctx context.Context, source string, limit value.Number) (release func(), ok bool) {
	queue, ok := s.join(source, limit)
	if !ok {
		return nil, false
	}
	if !s.takeSlot(ctx, queue) {
		s.leave(source, queue)
		return nil, false
	}
	return func() {
		<-queue.slots
		s.leave(source, queue)
	}, true
}

func (s *sourceQueues) takeSlot(ctx context.Context, queue *sourceQueue) bool {
	select {
	case queue.slots <- struct{}{}:
		return true
	default:
	}
	stopWaiting, ok := s.waiting.take("", maxWaiting)
	if !ok {
		return false
	}
	defer stopWaiting()
	select {
	case queue.slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *sourceQueues) join(source string, limit value.Number) (*sourceQueue, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues == nil {
		s.queues = map[string]*sourceQueue{}
	}
	queue := s.queues[source]
	if queue == nil {
		queue = &sourceQueue{slots: make(chan struct{}, limit)}
		s.queues[source] = queue
	}
	if queue.members >= cap(queue.slots)+maxWaitingPerSource {
		return nil, false
	}
	queue.members++
	return queue, true
}

func (s *sourceQueues) leave(source string, queue *sourceQueue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue.members--
	if queue.members == 0 {
		delete(s.queues, source)
	}
}
