package gateway

import (
	"errors"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
)

// Reload swaps the configuration whole, and ends the connections that it does not allow. A bad one changes no rule.
// It belongs to one goroutine.
func (g *Gateway) Reload(load func() (*config.Config, error)) {
	before := g.config.Load()
	err := g.swapConfig(load)
	// All else comes second, so that a disk that hangs cannot hold a revocation up.
	if err := g.access.Audit.Reopen(); err != nil {
		g.logger.Error("cannot reopen the audit log; still writing to the old file", zap.Error(err))
	}
	current := g.config.Load()
	if current.File.Digest != before.File.Digest {
		go g.access.VoidRequests(g.ctx, current, time.Now())
		g.noteConfig(current)
	}
	g.status.ReloadError = ""
	if err != nil {
		g.status.ReloadError = err.Error()
		_ = g.access.WriteAudit(audit.Event{Kind: audit.Failure, Type: "reload", Reason: err.Error()})
	}
	g.access.History.SetConfig(g.status)

	switch {
	case err == nil:
		g.access.Metrics.Reloads.WithLabelValues("ok").Inc()
		g.logger.Info("reloaded the configuration", zap.String("digest", current.File.Digest))
	case current == before:
		g.access.Metrics.Reloads.WithLabelValues("failed").Inc()
		g.logger.Error("keeping the old configuration", zap.Error(err))
	default:
		g.access.Metrics.Reloads.WithLabelValues("failed").Inc()
		g.logger.Error("reloaded the rules, but not a file that they name", zap.Error(err))
	}
}

func (g *Gateway) swapConfig(load func() (*config.Config, error)) error {
	cfg, err := load()
	if err != nil {
		return err
	}
	if err := g.access.Cloud.CheckRegions(cfg); err != nil {
		return err
	}
	// Whatever else is wrong, the rules apply, because they may hold a revocation.
	g.config.Store(cfg)
	g.access.Recheck()
	if keys := needRestart(g.firstConfig, cfg); len(keys) > 0 {
		g.logger.Warn("some changes wait for a restart", zap.Strings("keys", keys))
	}
	err = g.sshd.LoadCredentials(cfg)
	if g.console != nil {
		err = errors.Join(err, g.console.LoadCertificate(cfg))
	}
	return err
}

func needRestart(first, next *config.Config) (keys []string) {
	for key, same := range map[string]bool{
		"listen":       next.Listen == first.Listen,
		"admin_listen": next.AdminListen == first.AdminListen,
		"console":      isSameConsole(first.Console, next.Console),
		"state_dir":    next.StateDir == first.StateDir,
		"store":        next.Store == first.Store,
		"audit_log":    next.AuditLog == first.AuditLog,
		"host_key":     slices.Equal(next.HostKey, first.HostKey),
	} {
		if !same {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// noteConfig keeps a configuration that has taken effect, in the store and in the audit log.
func (g *Gateway) noteConfig(cfg *config.Config) {
	digest, replica := cfg.File.Digest, g.access.History.Name()
	g.status = history.ConfigStatus{
		Digest: digest, Shared: cfg.File.Shared(), Since: time.Now().UTC(), NeedsRestart: needRestart(g.firstConfig, cfg),
	}
	event := audit.Event{Kind: audit.Config, Replica: replica, Digest: digest}
	if info, err := os.Stat(cfg.File.Path); err == nil {
		event.By = ownerOf(info)
	}
	text, err := cfg.File.WithoutSecrets()
	if err == nil {
		event.Path, err = history.KeepChange(g.records, history.Change{Replica: replica, Digest: digest, By: event.By}, text)
	}
	if err != nil {
		event.Path, event.Reason = "", "the configuration could not be kept: "+err.Error()
		g.access.Metrics.WriteErrors.WithLabelValues("store").Inc()
	}
	if err := errors.Join(err, g.access.WriteAudit(event)); err != nil {
		g.logger.Error("cannot keep the configuration that has taken effect", zap.Error(err))
	}
}
