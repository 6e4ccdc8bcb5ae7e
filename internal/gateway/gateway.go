// Package gateway starts, reloads and drains ssm-gatewayd: an SSH server whose only way out is an SSM session
// to an instance that a rule allows.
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

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/metrics"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshd"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// Gateway is a running server.
type Gateway struct {
	logger  *zap.Logger
	access  *access.Manager
	sshd    *sshd.Server
	objects store.Store
	health  health

	// firstConfig has the addresses and paths, which last until a restart.
	firstConfig *config.Config
	config      atomic.Pointer[config.Config]

	listener     net.Listener
	admin        *http.Server // nil if there is none
	adminAddress string

	// stop cancels ctx, which ends every connection. served is closed once the last has ended.
	ctx    context.Context
	stop   context.CancelCauseFunc
	served chan struct{}

	// The writers outlast the connections, so that the last of them reach the store.
	writers     sync.WaitGroup
	stopWriters context.CancelFunc
}

// Start listens, and serves until Drain.
func Start(cfg *config.Config, logger *zap.Logger) (*Gateway, error) {
	g, err := start(cfg, logger, reach.NewCloud(cfg, logger), net.Listen)
	if err != nil {
		return nil, err
	}
	g.watchProcess()
	return g, nil
}

type listenFunc func(network, address string) (net.Listener, error)

func start(cfg *config.Config, logger *zap.Logger, cloud *reach.Cloud, listen listenFunc) (*Gateway, error) {
	if err := os.MkdirAll(cfg.StateDir, 0o700); err != nil {
		return nil, err
	}
	hostKey, err := sshd.LoadHostKey(cfg)
	if err != nil {
		return nil, err
	}
	if err := cloud.Check(cfg); err != nil {
		return nil, err
	}
	objects, err := openCheckedStore(cfg, logger)
	if err != nil {
		return nil, err
	}
	auditFile, err := audit.Open(cfg.AuditLog)
	if err != nil {
		return nil, fmt.Errorf("cannot open the audit log: %w", err)
	}
	listener, err := listen("tcp", cfg.Listen)
	if err != nil {
		return nil, errors.Join(err, auditFile.Close())
	}

	g := &Gateway{logger: logger, objects: objects, firstConfig: cfg, listener: listener, served: make(chan struct{})}
	g.health.logger = logger
	g.config.Store(cfg)
	g.access = access.NewManager(access.Services{
		Config:  g.config.Load,
		Cloud:   cloud,
		Limits:  limits.New(g.config.Load),
		Pins:    pins.New(objects, cfg.StateDir),
		Archive: recording.NewArchive(objects, cfg.StateDir, func() config.Recordings { return g.config.Load().Recordings }),
		Audit:   auditFile,
		History: history.NewPublisher(objects),
		Metrics: metrics.New(),
		Logger:  logger,
	})
	g.sshd = &sshd.Server{
		Access: g.access, HostKey: hostKey, Logger: logger,
		Objects: objects, SignIns: auth.NewFinder(objects), ProviderTransport: http.DefaultTransport,
	}
	if err := g.sshd.LoadCredentials(cfg); err != nil {
		return nil, errors.Join(err, listener.Close(), auditFile.Close())
	}
	g.ctx, g.stop = context.WithCancelCause(context.Background())
	g.watchReadiness()
	if err := g.startAdmin(cfg.AdminListen, listen); err != nil {
		g.stop(err)
		return nil, errors.Join(err, listener.Close(), auditFile.Close())
	}
	g.startJobs()
	go func() {
		defer close(g.served)
		g.sshd.Serve(g.ctx, listener)
	}()
	logger.Info("listening",
		zap.Stringer("ssh", listener.Addr()),
		zap.String("admin", g.adminAddress),
		zap.String("replica", g.access.History.Name()),
		zap.String("host_key", ssh.FingerprintSHA256(hostKey.PublicKey())))
	return g, nil
}

// Reload swaps the configuration whole, and ends the connections that it does not
// allow. A bad one changes no rule.
func (g *Gateway) Reload(load func() (*config.Config, error)) {
	err := g.swapConfig(load)
	// This comes second, so that a disk that hangs cannot hold a revocation up.
	if err := g.access.Audit.Reopen(); err != nil {
		g.logger.Error("cannot reopen the audit log; still writing to the old file", zap.Error(err))
	}
	if err != nil {
		g.access.Metrics.Reloads.WithLabelValues("failed").Inc()
		g.logger.Error("keeping the old configuration", zap.Error(err))
		return
	}
	g.access.Metrics.Reloads.WithLabelValues("ok").Inc()
	g.logger.Info("reloaded the configuration")
}

func (g *Gateway) swapConfig(load func() (*config.Config, error)) error {
	cfg, err := load()
	if err != nil {
		return err
	}
	if err := g.access.Cloud.CheckRegions(cfg); err != nil {
		return err
	}
	if err := g.sshd.LoadCredentials(cfg); err != nil {
		return err
	}
	if needsRestart(g.firstConfig, cfg) {
		// The rest still applies, because it may hold a revocation.
		g.logger.Warn("changes to listen, admin_listen, state_dir, store, audit_log and host_key wait for a restart")
	}
	g.config.Store(cfg)
	g.access.Recheck()
	return nil
}

func needsRestart(first, next *config.Config) bool {
	return next.Listen != first.Listen ||
		next.AdminListen != first.AdminListen ||
		next.StateDir != first.StateDir ||
		next.Store != first.Store ||
		next.AuditLog != first.AuditLog ||
		next.HostKey != first.HostKey
}

var errShuttingDown = errors.New("the gateway is shutting down")

// stopTimeout bounds a shutdown when connections are stuck on the disk.
const stopTimeout = 10 * time.Second

// Drain fails readiness, stops listening, and lets connections finish until the
// drain timeout or the end of ctx. It returns once every SSM session has ended.
func (g *Gateway) Drain(ctx context.Context) error {
	cfg := g.config.Load()
	g.health.report("drain", "draining")
	g.logger.Info("draining")
	// The delay lets a load balancer notice that readiness has failed.
	select {
	case <-time.After(time.Duration(cfg.DrainDelay)):
	case <-ctx.Done():
	}
	_ = g.listener.Close()

	select {
	case <-g.served:
	case <-time.After(time.Duration(cfg.DrainTimeout)):
	case <-ctx.Done():
	}

	g.stop(errShuttingDown)
	select {
	case <-g.served:
	case <-time.After(stopTimeout):
		return errors.New("some connections did not end; the audit log or the state folder may be stuck")
	}
	g.flush()
	if g.admin != nil {
		_ = g.admin.Close()
	}
	return g.access.Audit.Close()
}
