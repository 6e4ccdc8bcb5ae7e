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
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/hostkeys"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/metrics"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/notify"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshd"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/web"
)

// Gateway is a running server.
type Gateway struct {
	logger  *zap.Logger
	access  *access.Manager
	sshd    *sshd.Server
	console *web.Server // nil if there is none
	records *signed.Store
	health  health

	// firstConfig has the addresses and paths, which last until a restart.
	firstConfig *config.Config
	config      atomic.Pointer[config.Config]
	status      history.ConfigStatus // belongs to Reload

	hasBegun atomic.Bool // the store has an origin, or never will
	stored   audit.Head  // the last checkpoint that was sent to the store

	listener                     net.Listener
	admin                        *http.Server // nil if there is none
	adminAddress, consoleAddress string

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
	objects, err := OpenStore(cfg)
	if err != nil {
		return nil, err
	}
	g, err := start(cfg, logger, reach.NewCloud(cfg, logger), objects, net.Listen)
	if err != nil {
		return nil, err
	}
	g.watchProcess()
	return g, nil
}

type listenFunc func(network, address string) (net.Listener, error)

func start(
	cfg *config.Config, logger *zap.Logger, cloud *reach.Cloud, objects store.Store, listen listenFunc,
) (*Gateway, error) {
	if err := os.MkdirAll(cfg.StateDir, 0o700); err != nil {
		return nil, err
	}
	hostKeys, err := hostkeys.Load(cfg)
	if err != nil {
		return nil, err
	}
	if err := cloud.Check(cfg); err != nil {
		return nil, err
	}
	isUp, err := checkStore(objects, logger)
	if err != nil {
		return nil, err
	}
	g := &Gateway{logger: logger, firstConfig: cfg, served: make(chan struct{})}
	g.health.logger = logger
	g.config.Store(cfg)
	g.records = signed.NewStore(objects, hostkeys.Signing(hostKeys, g.config.Load), cfg.StateDir)
	g.sshd = &sshd.Server{HostKeys: hostKeys, Logger: logger, Records: g.records, ProviderTransport: http.DefaultTransport}
	if err := g.sshd.LoadCredentials(cfg); err != nil {
		return nil, err
	}
	var origin string
	if isUp {
		// Without a bucket, nothing would hold the records back until this had worked.
		if origin, err = g.begin(context.Background()); err != nil && g.records.IsLocal() {
			return nil, err
		}
	}
	auditFile, err := audit.Open(cfg.AuditLog, cfg.StateDir, g.records.Keys)
	if err != nil {
		return nil, fmt.Errorf("cannot open the audit log: %w", err)
	}
	listener, err := listen("tcp", cfg.Listen)
	if err != nil {
		return nil, errors.Join(err, auditFile.Close())
	}
	g.listener = listener
	g.access = access.NewManager(access.Services{
		Config:   g.config.Load,
		Cloud:    cloud,
		Limits:   limits.New(g.config.Load),
		Pins:     pins.New(g.records),
		Archive:  recording.NewArchive(g.records, func() config.Recordings { return g.config.Load().Recordings }),
		SignIns:  auth.NewFinder(g.records),
		Requests: approval.NewLedger(g.records),
		Audit:    auditFile,
		Metrics:  metrics.New(),
		Logger:   logger,
	})
	g.access.Pins.OnPin = g.auditPin
	g.access.Requests.OnChange = g.access.RequestsChanged
	g.access.Notifier = notify.New(g.config.Load, g.reportPosts())
	g.sshd.Access = g.access
	g.ctx, g.stop = context.WithCancelCause(context.Background())
	g.watchReadiness()
	if err = g.startAdmin(cfg.AdminListen, listen); err == nil {
		err = g.openConsole(cfg.Console, listen)
	}
	if err == nil {
		err = g.openRecords(origin)
	}
	if err != nil {
		g.stop(err)
		g.closeAdmin()
		return nil, errors.Join(err, g.stopListening(), auditFile.Close())
	}
	g.startJobs()
	go func() {
		defer close(g.served)
		g.serve()
	}()
	logger.Info("listening",
		zap.Stringer("ssh", listener.Addr()),
		zap.String("admin", g.adminAddress),
		zap.String("console", g.consoleAddress),
		zap.String("replica", g.access.History.Name()),
		zap.String("host_key", ssh.FingerprintSHA256(hostKeys[0].PublicKey())))
	return g, nil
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
	_ = g.stopListening()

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
	g.closeAdmin()
	return g.access.Audit.Close()
}
