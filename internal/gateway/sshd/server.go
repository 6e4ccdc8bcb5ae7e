// Package sshd is the gateway's SSH front end. It authenticates clients, asks package access about each
// request, and relays what is allowed.
package sshd

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/hostkeys"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
)

// A Server is the SSH front end. Set its fields and call LoadCredentials before Serve.
type Server struct {
	Access   *access.Manager
	HostKeys []ssh.Signer
	Logger   *zap.Logger

	// Records keeps the sign-ins, and ProviderTransport reaches their provider.
	Records           *signed.Store
	ProviderTransport http.RoundTripper
	// ConsoleLink returns the address at which a browser uses a link's token. It is nil if there is no console.
	ConsoleLink func(token string) string

	hostCertificate atomic.Pointer[hostkeys.Certificate]
}

// acceptRetryDelay keeps a listener that has run out of file descriptors from spinning.
const acceptRetryDelay = 100 * time.Millisecond

// Serve returns once the listener is closed and every connection has ended. The end of ctx ends them all.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.Logger.Warn("cannot accept a connection", zap.Error(err))
			time.Sleep(acceptRetryDelay)
			continue
		}
		connections.Go(func() {
			if done := s.authenticate(ctx, socket); done != nil {
				s.serve(ctx, done)
			}
		})
	}
}

// maxAdmissionWait lets a connection outwait a full set of stalled handshakes from its source.
const maxAdmissionWait = handshakeTimeout + 15*time.Second

// admit applies the limits on handshakes. It returns a connection that has the client's true address, or nil.
func (s *Server) admit(ctx context.Context, socket net.Conn) (_ net.Conn, release func()) {
	limiter, counters := s.Access.Limits, s.Access.Metrics
	// The wait for a PROXY header counts as a handshake too.
	release, ok := limiter.TakeHandshake()
	if !ok {
		counters.RefusedHandshakes.Inc()
		return nil, nil
	}
	admitted, err := unwrapProxy(socket, s.Access.Config().TrustedProxies)
	release()
	if err != nil {
		s.Logger.Debug("no PROXY header from a trusted proxy", zap.Stringer("proxy", socket.RemoteAddr()), zap.Error(err))
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxAdmissionWait)
	defer cancel()
	releaseSlot, ok := limiter.AwaitHandshake(ctx, sourceOf(admitted.RemoteAddr()))
	if !ok {
		counters.RefusedHandshakes.Inc()
		return nil, nil
	}
	counters.Handshakes.Inc()
	return admitted, sync.OnceFunc(func() {
		counters.Handshakes.Dec()
		releaseSlot()
	})
}
