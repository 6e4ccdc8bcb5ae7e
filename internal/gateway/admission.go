package gateway

import (
	"context"
	"net"
	"sync"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
)

// These bound the connections that wait to begin a handshake. Each costs only a socket and a goroutine.
const (
	maxWaitingPerSource = 1024
	maxWaiting          = 4096
)

// admit applies the limits on handshakes. It returns a connection that has the client's true
// address, or nil.
func (g *Gateway) admit(socket net.Conn) (_ *budget.Inflow, release func()) {
	config := g.config.Load()
	releaseTotal, ok := g.limits.handshakes.take("", config.Limits.Handshakes)
	if !ok {
		g.metrics.refusedHandshakes.Inc()
		return nil, nil
	}
	admitted, err := unwrapProxy(socket, config.TrustedProxies)
	// A connection that waits must hold no place, or one source could take them all.
	releaseTotal()
	if err != nil {
		g.logger.Debug("no PROXY header from a trusted proxy", zap.Stringer("proxy", socket.RemoteAddr()), zap.Error(err))
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(g.life.ctx, maxAdmissionWait)
	defer cancel()
	source := sourceOf(admitted.RemoteAddr())
	releaseSource, ok := g.limits.handshakesBySource.await(ctx, source, config.Limits.HandshakesPerSource)
	if !ok {
		g.metrics.refusedHandshakes.Inc()
		return nil, nil
	}
	releaseTotal, ok = g.limits.handshakes.take("", config.Limits.Handshakes)
	if !ok {
		g.metrics.refusedHandshakes.Inc()
		releaseSource()
		return nil, nil
	}
	g.metrics.handshakes.Inc()
	return meterSocket(admitted), func() {
		g.metrics.handshakes.Dec()
		releaseTotal()
		releaseSource()
	}
}

// sourceLines has each source's connections wait for a place, in order. Its zero value is ready to use.
type sourceLines struct {
	waiting tally

	mu    sync.Mutex // guards lines, and each one's members
	lines map[string]*sourceLine
}

type sourceLine struct {
	places  chan struct{} // holds a value for each handshake under way
	members int           // those who have a place or wait for one
}

func (s *sourceLines) await(ctx context.Context, source string, limit value.Number) (release func(), ok bool) {
	line, ok := s.join(source, limit)
	if !ok {
		return nil, false
	}
	if !s.takePlace(ctx, line) {
		s.leave(source, line)
		return nil, false
	}
	return func() {
		<-line.places
		s.leave(source, line)
	}, true
}

func (s *sourceLines) takePlace(ctx context.Context, line *sourceLine) bool {
	select {
	case line.places <- struct{}{}:
		return true
	default:
	}
	stopWaiting, ok := s.waiting.take("", maxWaiting)
	if !ok {
		return false
	}
	defer stopWaiting()
	select {
	case line.places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *sourceLines) join(source string, limit value.Number) (*sourceLine, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lines == nil {
		s.lines = map[string]*sourceLine{}
	}
	line := s.lines[source]
	if line == nil {
		line = &sourceLine{places: make(chan struct{}, limit)}
		s.lines[source] = line
	}
	if line.members >= cap(line.places)+maxWaitingPerSource {
		return nil, false
	}
	line.members++
	return line, true
}

func (s *sourceLines) leave(source string, line *sourceLine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line.members--
	if line.members == 0 {
		delete(s.lines, source)
	}
}
