// Package gateway is an SSH server whose only way out is an SSM session to an
// instance that a rule allows.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// Gateway is a running server.
type Gateway struct {
	logger  *zap.Logger
	hostKey ssh.Signer
	audit   *audit.Log
	cloud   *cloud
	limits  *limits
	metrics *metrics

	// started is the first configuration, whose addresses and paths last until a restart.
	started *policy.Config
	config  atomic.Pointer[policy.Config]

	listener net.Listener
	admin    *http.Server
	adminAt  string
	draining atomic.Bool

	life    context.Context // its end ends every connection
	end     context.CancelCauseFunc
	running sync.WaitGroup

	mu          sync.Mutex
	connections map[*connection]struct{}
	peak        int // of connections, since memory was last returned
}

// Start listens, and serves until Drain.
func Start(config *policy.Config, logger *zap.Logger) (_ *Gateway, err error) {
	g := &Gateway{logger: logger, started: config, limits: newLimits(), metrics: newMetrics(), connections: map[*connection]struct{}{}}
	g.config.Store(config)
	if err := os.MkdirAll(config.StateDir, 0o700); err != nil {
		return nil, err
	}
	if g.hostKey, err = loadHostKey(config); err != nil {
		return nil, err
	}
	if g.cloud, err = newCloud(config, logger); err != nil {
		return nil, err
	}
	if g.audit, err = audit.Open(config.AuditLog); err != nil {
		return nil, fmt.Errorf("cannot open the audit log: %w", err)
	}
	if g.listener, err = net.Listen("tcp", config.Listen); err != nil {
		return nil, errors.Join(err, g.audit.Close())
	}
	if err := g.startAdmin(config.AdminListen); err != nil {
		return nil, errors.Join(err, g.listener.Close(), g.audit.Close())
	}
	g.life, g.end = context.WithCancelCause(context.Background())
	g.running.Go(g.accept)
	go g.returnMemory()
	logger.Info("listening", zap.Stringer("ssh", g.listener.Addr()), zap.String("admin", g.adminAt),
		zap.String("host_key", ssh.FingerprintSHA256(g.hostKey.PublicKey())))
	return g, nil
}

func (g *Gateway) accept() {
	for {
		socket, err := g.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			g.logger.Warn("cannot accept a connection", zap.Error(err))
			time.Sleep(100 * time.Millisecond)
			continue
		}
		g.running.Go(func() {
			if c := g.authenticate(socket); c != nil {
				c.serve()
			}
		})
	}
}

// Reload swaps the configuration whole, and ends the connections that it does not
// allow. A bad one changes no rule.
func (g *Gateway) Reload(load func() (*policy.Config, error)) {
	config, err := load()
	if err == nil {
		err = g.cloud.checkRegions(config)
	}
	if err == nil {
		g.apply(config)
	}
	// Last, so that a disk that hangs cannot hold a revocation up.
	if err := g.audit.Reopen(); err != nil {
		g.logger.Error("cannot reopen the audit log; still writing to the old file", zap.Error(err))
	}
	if err != nil {
		g.metrics.reloads.WithLabelValues("failed").Inc()
		g.logger.Error("keeping the old configuration", zap.Error(err))
		return
	}
	g.metrics.reloads.WithLabelValues("ok").Inc()
	g.logger.Info("reloaded the configuration")
}

func (g *Gateway) apply(config *policy.Config) {
	if old := g.started; config.Listen != old.Listen || config.AdminListen != old.AdminListen ||
		config.StateDir != old.StateDir || config.AuditLog != old.AuditLog || config.HostKey != old.HostKey {
		// The rest still applies: it may hold a revocation.
		g.logger.Warn("changes to listen, admin_listen, state_dir, audit_log and host_key wait for a restart")
	}
	g.config.Store(config)
	g.mu.Lock()
	for c := range g.connections {
		c.recheck()
	}
	g.mu.Unlock()
}

const stopTimeout = 10 * time.Second

// Drain fails readiness, stops listening, and lets connections finish until the
// drain timeout or the end of ctx. It returns once every SSM session has ended.
func (g *Gateway) Drain(ctx context.Context) error {
	config := g.config.Load()
	g.draining.Store(true)
	g.logger.Info("draining")
	select {
	case <-time.After(time.Duration(config.DrainDelay)): // for a load balancer to notice
	case <-ctx.Done():
	}
	_ = g.listener.Close()

	ctx, cancel := context.WithTimeout(ctx, time.Duration(config.DrainTimeout))
	defer cancel()
	context.AfterFunc(ctx, func() { g.end(errors.New("the gateway is shutting down")) })
	finished := make(chan struct{})
	go func() {
		g.running.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-ctx.Done():
		select {
		case <-finished:
		case <-time.After(stopTimeout):
			return errors.New("some connections did not end; the audit log or the state folder may be stuck")
		}
	}
	if g.admin != nil {
		_ = g.admin.Close()
	}
	return g.audit.Close()
}

// record writes to the audit log, and reports whether it could.
func (g *Gateway) record(event audit.Event) error {
	g.metrics.events.WithLabelValues(string(event.Kind)).Inc()
	if err := g.audit.Write(event); err != nil {
		g.metrics.writeErrors.WithLabelValues("audit").Inc()
		g.logger.Error("cannot write the audit log", zap.Error(err), zap.String("connection", event.Connection))
		return errors.New("the gateway cannot write its audit log")
	}
	return nil
}
