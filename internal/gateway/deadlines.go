package gateway

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
)

// watchExpiries ends connections at the moment when their user or their rule expires.
func (g *Gateway) watchExpiries() {
	checked := time.Now()
	for {
		wait := maxExpiryWait
		next := g.config.Load().NextExpiry(checked)
		if !next.IsZero() {
			wait = min(wait, time.Until(next))
		}
		select {
		case <-g.life.ctx.Done():
			return
		case <-g.reloaded:
			continue
		case <-time.After(wait):
		}
		now := time.Now()
		if !next.IsZero() && !now.Before(next) {
			checked = now
			g.connections.recheck()
		}
	}
}

// noteReload wakes watchExpiries, unless it is about to wake anyway.
func (g *Gateway) noteReload() {
	select {
	case g.reloaded <- struct{}{}:
	default:
	}
}

var errTooOld = errors.New("the connection has reached the gateway's max_connection_age")

// limitAge ends a connection at max_connection_age. The limit is a claim only in order to hear of
// reloads, so that a new value applies to connections that are already open.
func (c *connection) limitAge(began time.Time) {
	var mu sync.Mutex // guards timer
	var timer *time.Timer
	setLimit := func(age time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Stop()
		}
		if age > 0 && !c.life.ended() {
			timer = time.AfterFunc(age-time.Since(began), func() { c.life.end(errTooOld) })
		}
	}
	context.AfterFunc(c.life.ctx, func() { setLimit(0) })
	c.claims.hold(func(cfg *config.Config) bool {
		setLimit(time.Duration(cfg.MaxConnectionAge))
		return true
	})
}

// sweepSignIns runs on every replica, until the gateway ends.
func (g *Gateway) sweepSignIns() {
	repeat(g.life.ctx, sweepInterval, func() {
		if err := auth.Sweep(g.life.ctx, g.objects); err != nil && !g.life.ended() {
			g.logger.Warn("cannot sweep expired sign-ins", zap.Error(err))
		}
	})
}
