package gateway

import (
	"errors"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
)

// currentConfig returns the configuration in force, which a reload may replace at any moment.
type currentConfig func() *config.Config

// A claim is something in use. It reports whether a configuration still allows that use.
type claim func(*config.Config) bool

var errNoLongerAllowed = errors.New("the configuration no longer allows it")

// claims ends a connection as soon as the configuration stops allowing something that it uses.
type claims struct {
	config currentConfig
	life   *lifetime

	mu   sync.Mutex // guards held
	held map[*claim]struct{}
}

func newClaims(cfg currentConfig, life *lifetime) *claims {
	return &claims{config: cfg, life: life, held: map[*claim]struct{}{}}
}

// hold registers a claim, and checks it at once, in case a reload has just gone by.
// A claim that is never released lasts as long as the connection.
func (c *claims) hold(allowed claim) (release func()) {
	c.mu.Lock()
	c.held[&allowed] = struct{}{}
	c.mu.Unlock()
	c.enforce(allowed)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.held, &allowed)
	}
}

func (c *claims) recheck() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for allowed := range c.held {
		c.enforce(*allowed)
	}
}

func (c *claims) enforce(allowed claim) {
	if !allowed(c.config()) {
		c.life.end(errNoLongerAllowed)
	}
}
