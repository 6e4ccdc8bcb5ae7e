package gateway

import (
	"fmt"
	"net/netip"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/web"
)

// openConsole listens, if the configuration has a console.
func (g *Gateway) openConsole(settings *config.Console, listen listenFunc) error {
	if settings == nil {
		return nil
	}
	listener, err := listen("tcp", settings.Listen)
	if err != nil {
		return fmt.Errorf("the console: %w", err)
	}
	ssh, _ := netip.ParseAddrPort(g.listener.Addr().String())
	if g.console, err = web.New(g.sshd, listener, int(ssh.Port())); err == nil {
		g.consoleAddress, g.sshd.ConsoleLink = listener.Addr().String(), g.console.Link
	}
	return err
}

// serve returns once both front ends have stopped listening, and their last connection has ended.
func (g *Gateway) serve() {
	var frontEnds sync.WaitGroup
	defer frontEnds.Wait()
	if g.console != nil {
		frontEnds.Go(func() { g.console.Serve(g.ctx) })
		g.warmListings()
		go every(g.ctx, reach.WarmInterval, g.warmListings)
	}
	g.sshd.Serve(g.ctx, g.listener)
}

func (g *Gateway) warmListings() {
	if cfg := g.config.Load(); g.console != nil && cfg.Console != nil {
		g.access.Cloud.Warm(cfg.AllRules().Scopes())
	}
}

func (g *Gateway) stopListening() error {
	if g.console != nil {
		g.console.Close()
	}
	return g.listener.Close()
}

// isSameConsole reports whether a reload can do without a restart. It can turn the console off.
func isSameConsole(first, next *config.Console) bool {
	return next == nil ||
		first != nil && first.Listen == next.Listen && first.URL == next.URL && first.HasTLS() == next.HasTLS()
}
