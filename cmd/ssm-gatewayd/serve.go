package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/reaper"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newServeCommand(file *configFile) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: `Run the gateway. It reloads the configuration when that changes, and at SIGHUP.
SIGTERM drains, and a second one ends the drain.`,
		Example: "  ssm-gatewayd serve --config gateway.yaml",
		Args:    usage.Arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), *file) },
	}
}

func newLogger() *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339TimeEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), zapcore.InfoLevel))
}

// notifySystemd does nothing unless systemd started the gateway.
func notifySystemd(state string) { _, _ = daemon.SdNotify(false, state) }

func serve(ctx context.Context, file configFile) error {
	logger := newLogger()
	source := newSource(file, logger)

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM, os.Interrupt)
	// An audit log on a closed stdout must fail like any other, not kill the process.
	signal.Ignore(syscall.SIGPIPE)
	cfg, err := source.load()
	if err != nil {
		return err
	}
	if err := checkWorkingFolder(cfg); err != nil {
		return err
	}
	g, err := gateway.Start(cfg, logger)
	if err != nil {
		return classifyStartError(cfg, err)
	}
	notifySystemd(daemon.SdNotifyReady)

	ctx, endDrain := context.WithCancel(ctx)
	defer endDrain()
	draining := false
	drained := make(chan error)
	looks := time.NewTicker(watchInterval)
	defer looks.Stop()
	for {
		select {
		case <-looks.C:
			if source.changed() {
				g.Reload(source.parse)
			}
		case err := <-drained:
			reaper.Default.Wait()
			return err
		case sig := <-signals:
			switch {
			case sig == syscall.SIGHUP:
				// This also works during a drain, when a revocation still matters.
				g.Reload(source.load)
			case draining:
				endDrain()
			default:
				notifySystemd(daemon.SdNotifyStopping)
				draining = true
				go func() { drained <- g.Drain(ctx) }()
			}
		}
	}
}

// checkWorkingFolder judges by state_dir if that is relative, since a rotation may have taken the audit log away.
func checkWorkingFolder(cfg *config.Config) error {
	if filepath.IsAbs(cfg.StateDir) && cfg.AuditLog != "-" {
		return cfg.File.CheckRelative("audit_log", cfg.AuditLog)
	}
	return cfg.File.CheckRelative("state_dir", cfg.StateDir)
}
