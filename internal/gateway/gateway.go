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
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// Gateway is a running server.
type Gateway struct {
	logger      *zap.Logger
	hostKey     ssh.Signer
	auditLog    *auditLog
	cloud       *cloud
	limits      *limits
	metrics     *metrics
	objects     store.Store
	records     records
	signIns     *auth.Finder
	health      health
	connections registry
	operators   operators

	hostCertificate   atomic.Pointer[hostCertificate]
	providerTransport http.RoundTripper
	pendingSignIns    tally // for each source, and under "" in all
	reloaded          chan struct{}

	// firstConfig has the addresses and paths, which last until a restart.
	firstConfig *config.Config
	config      atomic.Pointer[config.Config]

	listener     net.Listener
	admin        *http.Server // nil if there is none
	adminAddress string

	// The end of life ends every connection.
	life *lifetime
}

// Start listens, and serves until Drain.
func Start(cfg *config.Config, logger *zap.Logger) (*Gateway, error) {
	g, err := start(cfg, logger, newCloud(cfg, logger), net.Listen)
	if err != nil {
		return nil, err
	}
	g.watchProcess()
	return g, nil
}

type listenFunc func(network, address string) (net.Listener, error)

func start(cfg *config.Config, logger *zap.Logger, cloud *cloud, listen listenFunc) (*Gateway, error) {
	if err := os.MkdirAll(cfg.StateDir, 0o700); err != nil {
		return nil, err
	}
	hostKey, err := loadHostKey(cfg)
	if err != nil {
		return nil, err
	}
	if err := cloud.check(cfg); err != nil {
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

	metrics := newMetrics()
	book := history.NewPublisher(objects)
	g := &Gateway{
		logger:      logger,
		hostKey:     hostKey,
		auditLog:    &auditLog{file: auditFile, ledger: book, metrics: metrics, logger: logger},
		cloud:       cloud,
		metrics:     metrics,
		objects:     objects,
		signIns:     auth.NewFinder(objects),
		operators:   operators{ledger: book, life: newLifetime(context.Background())},
		firstConfig: cfg,
		listener:    listener,
		life:        newLifetime(context.Background()),

		providerTransport: http.DefaultTransport,
		reloaded:          make(chan struct{}, 1),
	}
	if err := g.loadCredentials(cfg); err != nil {
		return nil, errors.Join(err, listener.Close(), auditFile.Close())
	}
	g.health.logger = logger
	g.limits = newLimits(g.config.Load)
	metrics.watchBudget(g.limits.budget)
	g.config.Store(cfg)
	g.watchReadiness()
	if err := g.startAdmin(cfg.AdminListen, listen); err != nil {
		g.life.end(err)
		return nil, errors.Join(err, listener.Close(), auditFile.Close())
	}
	g.keepRecords()
	g.serveOperators()
	g.life.workers.Go(g.accept)
	go g.watchExpiries()
	go g.sweepSignIns()
	go returnMemory(g.life.ctx, &g.connections)
	logger.Info("listening",
		zap.Stringer("ssh", listener.Addr()),
		zap.String("admin", g.adminAddress),
		zap.String("replica", book.Name()),
		zap.String("host_key", ssh.FingerprintSHA256(hostKey.PublicKey())))
	return g, nil
}

func (g *Gateway) accept() {
	for {
		socket, err := g.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			g.logger.Warn("cannot accept a connection", zap.Error(err))
			time.Sleep(acceptRetryDelay)
			continue
		}
		g.life.workers.Go(func() {
			if client := g.authenticate(socket); client != nil {
				newConnection(g, client).serve()
			}
		})
	}
}

// Reload swaps the configuration whole, and ends the connections that it does not
// allow. A bad one changes no rule.
func (g *Gateway) Reload(load func() (*config.Config, error)) {
	err := g.swapConfig(load)
	// This comes second, so that a disk that hangs cannot hold a revocation up.
	if err := g.auditLog.file.Reopen(); err != nil {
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

func (g *Gateway) swapConfig(load func() (*config.Config, error)) error {
	cfg, err := load()
	if err != nil {
		return err
	}
	if err := g.cloud.checkRegions(cfg); err != nil {
		return err
	}
	if err := g.loadCredentials(cfg); err != nil {
		return err
	}
	if needsRestart(g.firstConfig, cfg) {
		// The rest still applies, because it may hold a revocation.
		g.logger.Warn("changes to listen, admin_listen, state_dir, store, audit_log and host_key wait for a restart")
	}
	g.config.Store(cfg)
	g.connections.recheck()
	g.noteReload()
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

	finished := make(chan struct{})
	go func() {
		g.life.workers.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(time.Duration(cfg.DrainTimeout)):
	case <-ctx.Done():
	}

	g.life.end(errShuttingDown)
	select {
	case <-finished:
	case <-time.After(stopTimeout):
		return errors.New("some connections did not end; the audit log or the state folder may be stuck")
	}
	// Both write to the store, and together must fit in the time that is left before a kill.
	var lastWrites sync.WaitGroup
	lastWrites.Go(g.stopOperators)
	lastWrites.Go(g.stopRecords)
	lastWrites.Wait()
	if g.admin != nil {
		_ = g.admin.Close()
	}
	return g.auditLog.file.Close()
}
