package main

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"runtime/debug"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/hostkeys"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// An operator is someone who runs a command from a shell, with the gateway's file and its store.
type operator struct {
	file       *configFile
	publicKeys []string
}

func (o *operator) open() (*operate.Site, error) {
	// These commands stream much and keep little, so collecting more often costs little time.
	debug.SetGCPercent(50)
	cfg, mistake, err := config.LoadForOperator(string(*o.file))
	if err != nil {
		return nil, err
	}
	if err := cfg.File.CheckRelative("state_dir", cfg.StateDir); err != nil && !cfg.Store.InS3() {
		return nil, err
	}
	objects, err := gateway.OpenStore(cfg)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(cfg.StateDir); err != nil && !cfg.Store.InS3() {
		return nil, &hint.Error{Problem: fmt.Sprintf("%v: %v", history.ErrNeverUsed, err), Hint: history.ErrNeverUsed.Hint}
	}
	own := hostkeys.Public(cfg)
	if len(o.publicKeys) > 0 {
		own = nil // The keys on this disk may be what is in doubt.
	}
	for _, path := range o.publicKeys {
		keys, err := hostkeys.ReadPublic(path)
		if err != nil {
			return nil, err
		}
		own = append(own, keys...)
	}
	keys := hostkeys.Checking(own, func() *config.Config { return cfg })
	records := signed.NewStore(objects, keys, cfg.StateDir)
	site := &operate.Site{Config: cfg, Mistake: mistake, Records: records, By: whoAmI()}
	site.Cloud = reach.NewCloud(cfg, zap.NewNop())
	site.Note = func(ctx context.Context, notice history.Order) error {
		notice.By = site.By
		if _, err := history.Notices.Give(ctx, objects, notice); err != nil {
			return &hint.Error{
				Problem: "this must get into the audit log first, and cannot: " + err.Error(),
				Hint:    "It takes the right to write " + string(history.Notices) + " in the store. Or run it over ssh.",
			}
		}
		return nil
	}
	return site, nil
}

// openWithHostKey is open for a command that signs.
func (o *operator) openWithHostKey() (*operate.Site, error) {
	site, err := o.open()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(site.Config.StateDir, 0o700); err != nil && len(site.Config.HostKey) == 0 {
		return nil, err
	}
	signers, err := hostkeys.Load(site.Config)
	if err != nil {
		return nil, err
	}
	site.Records.Keys = hostkeys.Signing(signers, func() *config.Config { return site.Config })
	return site, nil
}

// whoAmI is only what this machine says. Over ssh, the gateway knows.
func whoAmI() string {
	name := fmt.Sprint("uid ", os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	if caller := os.Getenv("SUDO_USER"); caller != "" {
		name = caller + " as " + name
	}
	host, _ := os.Hostname()
	return name + "@" + host
}
