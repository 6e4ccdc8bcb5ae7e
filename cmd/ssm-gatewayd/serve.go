package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

func newServeCommand(file *configFile) *cobra.Command {
	return &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long:  "Run the gateway. SIGHUP reloads the configuration; SIGTERM drains, and a second one ends the drain.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), *file) },
	}
}

func serve(ctx context.Context, file configFile) error {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339TimeEncoder
	logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), zapcore.InfoLevel))
	load := func() (*policy.Config, error) {
		config, err := file.load()
		if err == nil {
			for _, warning := range config.Warnings() {
				logger.Warn(warning)
			}
		}
		return config, err
	}

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGTERM, os.Interrupt)
	signal.Ignore(syscall.SIGPIPE) // an audit log on stdout fails like any other
	config, err := load()
	if err != nil {
		return err
	}
	g, err := gateway.Start(config, logger)
	if err != nil {
		return err
	}
	notify := func(state string) { _, _ = daemon.SdNotify(false, state) }
	notify(daemon.SdNotifyReady)

	ctx, endDrain := context.WithCancel(ctx)
	defer endDrain()
	var drained chan error
	for {
		select {
		case err := <-drained:
			return err
		case sig := <-signals:
			switch {
			case sig == syscall.SIGHUP: // also while draining, when a revocation still matters
				g.Reload(load)
			case drained != nil:
				endDrain()
			default:
				notify(daemon.SdNotifyStopping)
				result := make(chan error)
				go func() { result <- g.Drain(ctx) }()
				drained = result
			}
		}
	}
}
