// Package web is the gateway's console: its front end for browsers. It asks package access about each request, as the
// SSH front end does, and shows what the commands would print. Replicas share nothing but the store.
//
// One table, in routes.go, gives every route its permission, and one function applies it.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshd"
)

// A Server is the console.
type Server struct {
	access  *access.Manager
	records *signed.Store
	sshd    *sshd.Server
	// settings are the first configuration's, and last until a restart.
	settings config.Console
	sshPort  int

	listener    net.Listener
	certificate atomic.Pointer[tls.Certificate]
	known       knownTokens
	// open is cancelled when the listener has closed.
	open      context.Context
	closeOpen context.CancelFunc

	mu       sync.Mutex // guards isOver
	isOver   bool
	requests sync.WaitGroup
}

// New returns a console that will serve on a listener. sshPort is where the gateway listens for ssh.
func New(front *sshd.Server, listener net.Listener, sshPort int) (*Server, error) {
	s := &Server{access: front.Access, records: front.Records, sshd: front, listener: listener, sshPort: sshPort}
	s.settings = *s.access.Config().Console
	s.open, s.closeOpen = context.WithCancel(context.Background())
	if host, anyPort := strings.CutSuffix(s.settings.URL, ":0"); anyPort {
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		s.settings.URL = host + ":" + port
	}
	if err := s.LoadCertificate(s.access.Config()); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return s, nil
}

// URL returns the console's origin. No header has a say in it.
func (s *Server) URL() string { return s.settings.URL }

// Link returns the address at which a browser uses a link's token. Browsers send no fragment, so no log has it.
func (s *Server) Link(token string) string { return s.URL() + "/link#" + token }

// ReadCertificate returns nil unless the console ends TLS itself.
func ReadCertificate(settings *config.Console) (*tls.Certificate, error) {
	if settings == nil || !settings.HasTLS() {
		return nil, nil
	}
	chain, err := config.ReadSecret("tls_certificate", settings.TLSCertificate)
	if err != nil {
		return nil, err
	}
	key, err := config.ReadSecret("tls_key", settings.TLSKey)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair([]byte(chain), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("tls_certificate and tls_key are not a pair in PEM: %w", err)
	}
	return &certificate, nil
}

// LoadCertificate changes nothing if the files are bad.
func (s *Server) LoadCertificate(cfg *config.Config) error {
	certificate, err := ReadCertificate(cfg.Console)
	if certificate != nil {
		s.certificate.Store(certificate)
	}
	return err
}

const (
	readTimeout = 15 * time.Second
	// pageTimeout bounds the work for one page, which may be a search of a year's recordings.
	pageTimeout = 2 * time.Minute
	// idleTimeout is over a load balancer's usual minute, so that the balancer closes first.
	idleTimeout    = 75 * time.Second
	maxHeaderBytes = 32 << 10
)

// Serve returns once Close has been called and every request has ended. The end of ctx ends them all.
func (s *Server) Serve(ctx context.Context) {
	server := &http.Server{
		Handler: s.handler(), MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: readTimeout, WriteTimeout: pageTimeout + time.Minute, IdleTimeout: idleTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx }, ConnContext: withConn,
		ErrorLog: log.New(io.Discard, "", 0), // Anyone could fill a log with failed handshakes.
	}
	if err := server.Serve(s.wrap(s.listener)); !errors.Is(err, net.ErrClosed) {
		s.access.Logger.Error("the console has stopped", zap.Error(err))
	}
	s.closeOpen()
	_ = server.Shutdown(ctx)
	_ = server.Close()
	s.mu.Lock()
	s.isOver = true
	s.mu.Unlock()
	s.requests.Wait() // The server does not wait for websockets.
}

// enter counts a request, unless Serve is about to return.
func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isOver {
		s.requests.Add(1)
	}
	return !s.isOver
}

// Close stops listening. Watchers and live pages go to another replica at once, and terminals may finish.
func (s *Server) Close() { _ = s.listener.Close() }
