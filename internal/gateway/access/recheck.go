package access

import (
	"errors"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
)

// A Condition reports whether a configuration allows something that is in use.
type Condition func(*config.Config) bool

var errNoLongerAllowed = errors.New("the configuration no longer allows it")

// Require ends the connection as soon as a condition fails, from now until release. It checks at once, in
// case a reload has just gone by.
func (c *Connection) Require(allowed Condition) (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conditions[&allowed] = struct{}{}
	if !allowed(c.Config()) {
		c.End(c.whyNotAllowedLocked(c.Config()))
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.conditions, &allowed)
	}
}

func (c *Connection) isAllowedLocked(cfg *config.Config) bool {
	for allowed := range c.conditions {
		if !(*allowed)(cfg) {
			return false
		}
	}
	return true
}

var errTooOld = errors.New("the connection has reached the gateway's max_connection_age")

// recheck applies the configuration in force: each condition, and max_connection_age.
func (c *Connection) recheck() {
	c.mu.Lock()
	defer c.mu.Unlock()
	cfg := c.Config()
	// In this order, an approval that ends meanwhile is either watched or found to have ended.
	c.watchApprovalsLocked(cfg)
	if !c.isAllowedLocked(cfg) {
		c.End(c.whyNotAllowedLocked(cfg))
	}
	if c.ageLimit != nil {
		c.ageLimit.Stop()
	}
	if age := time.Duration(cfg.MaxConnectionAge); age > 0 && !c.Ended() {
		c.ageLimit = time.AfterFunc(age-time.Since(c.began), func() { c.End(errTooOld) })
	}
}

// DenyIfExpired denies a request once the principal's proof has expired, or an approval cannot be checked. Call it
// before anything new starts on an open connection. What is running goes on.
func (c *Connection) DenyIfExpired(about Request) error {
	const consequence = " has expired, so nothing new may start on this connection"
	now := time.Now()
	if c.SignIn != nil && !now.Before(c.Config().SignInEnds(*c.SignIn)) {
		return c.Deny(about, "the sign-in"+consequence)
	}
	if certificate := c.Certificate(); certificate != nil && uint64(now.Unix()) >= certificate.ValidBefore {
		return c.Deny(about, "the certificate"+consequence)
	}
	return c.checkApprovals(about, nil)
}
