package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Login is the gateway's own SSH connection to an instance. Only one client ever uses it, since two would share
// agent sockets, forwards and failures. It is fixed once LogIn has returned.
type Login struct {
	Client *login.Client

	loginTarget
	name  string        // as the client wrote it
	grant *reach.Grant  // nil until a rule has allowed an instance
	key   ssh.PublicKey // nil until it has been made
}

func (l *Login) describe(event *audit.Event) {
	event.Mode = modeLogin
	event.Target = l.name
	event.OSUser = l.osUser
	event.Port = l.port
	describeGrant(event, l.grant)
	if l.key != nil {
		event.InstanceKey = ssh.FingerprintSHA256(l.key)
	}
}

func (l *Login) reached() history.Instance { return instanceOf(l.grant, modeLogin, l.osUser, l.name) }

// A loginTarget is who logs in where. It has all that the rules need to judge a login again.
type loginTarget struct {
	identity  policy.Identity
	osUser    string
	instance  policy.Target
	port      int
	inBrowser bool
}

func (t loginTarget) rules(cfg *config.Config) policy.Rules {
	return cfg.LoginRules(t.identity, t.osUser).For(t.instance)
}

func (t loginTarget) allowed(cfg *config.Config) bool {
	rules := t.rules(cfg).WithSSHPort(t.port)
	if t.inBrowser {
		rules = rules.InBrowser()
	}
	return len(rules) > 0
}

// terms takes forwarding only from the rules for this port, because another port may be
// another server. Any rule for the instance can demand a recording.
func (t loginTarget) terms(cfg *config.Config) policy.Terms {
	rules := t.rules(cfg)
	lapsed := cfg.LoginRules(t.identity.AsIfRecent(), t.osUser).Where(func(r *policy.Rule) bool {
		return r.Login.Record && !r.IsRecent(t.identity)
	})
	terms := append(lapsed.Near(t.instance, ""), rules...).Terms(t.identity)
	terms.Forwards = rules.WithSSHPort(t.port).Terms(t.identity).Forwards
	return terms
}

// Forwarding returns the condition of some kinds of forwarding.
func (l *Login) Forwarding(kinds policy.Forwards) Condition {
	return func(cfg *config.Config) bool { return l.terms(cfg).Include(kinds) }
}

// LocalForwarding returns the condition of ssh -L. It also demands a tunnel rule for an SSH port: whatever the
// host is called, that port may be the instance's own, and so a way around the login's limits.
func (l *Login) LocalForwarding(to Address) Condition {
	port := to.Port
	if strings.Contains(to.Socket, "ssh-unix-local") {
		port = target.SSHPort // Since its version 256, systemd has sshd listen there too.
	}
	isSSH := port == target.SSHPort || port == l.port
	return func(cfg *config.Config) bool {
		// The host may be any instance at which the user is recorded.
		recorded := cfg.RecordedLogins(l.identity)
		tunnels := cfg.PortRules(l.identity, port).For(l.instance).Despite(recorded, port)
		return l.terms(cfg).Local && (!isSSH && !recorded.HaveSSHOn(port) || len(tunnels) > 0)
	}
}

// CouldForward reports whether a rule allows some kinds of forwarding on any instance. If not, no login is needed
// to refuse them.
func (c *Connection) CouldForward(osUser string, kinds policy.Forwards) bool {
	return c.Config().LoginRules(c.AsIfApproved(), osUser).Terms(c.Identity).Include(kinds)
}

// LogIn logs in to a route's instance, with a key of the gateway's own making. The caller must close the login's
// Client. version is what the gateway calls itself to sshd.
func (c *Connection) LogIn(route policy.Route, version string, onBanner func(string)) (*Login, error) {
	ctx, cancel := context.WithTimeout(c.ctx, limits.OpenTimeout)
	defer cancel()
	cfg := c.Config()
	asked := &Login{name: route.Target, loginTarget: loginTarget{osUser: route.OSUser}}

	as := ""
	if route.OSUser != "" {
		as = fmt.Sprintf(" as %.100q", route.OSUser)
	}
	refusal := fmt.Sprintf("%s may not log in%s to %.100q, or it is not exactly one instance",
		c.User, as, asked.name)
	rules := func(id policy.Identity) policy.Rules { return cfg.LoginRules(id, route.OSUser) }
	matches, err := c.find(ctx, asked, asked.name, rules, denial{message: refusal})
	if err != nil {
		return nil, err
	}
	err = c.tryEach(ctx, asked, matches, func(allowed reach.Match) error {
		// The lookup has all the rules, since one that is not for browsers can still demand a recording.
		if c.InBrowser {
			if allowed.Rules = allowed.Rules.InBrowser(); len(allowed.Rules) == 0 {
				return c.Deny(asked, "no rule allows that login from a browser; use ssh")
			}
		}
		osUsers := allowed.Rules.OSUsers()
		if route.OSUser == "" && len(osUsers) > 1 {
			return c.Deny(asked, "name the OS user, as in USER+INSTANCE; it may be "+strings.Join(osUsers, " or "))
		}
		asked.osUser = cmp.Or(route.OSUser, osUsers[0])
		return c.logInTo(ctx, cfg, asked, allowed, login.Request{Version: version, OnBanner: onBanner})
	})
	if err != nil {
		return nil, err
	}
	c.record.Reached(asked.reached())
	return asked, nil
}

func (c *Connection) logInTo(
	ctx context.Context, cfg *config.Config, asked *Login, allowed reach.Match, request login.Request,
) error {
	rule := allowed.Rules.ForLogin()
	to := loginTarget{identity: c.Identity, osUser: asked.osUser, instance: allowed.Instance, port: int(rule.SSHPort)}
	to.inBrowser = c.InBrowser
	release := c.Require(to.allowed)
	asked.loginTarget = to
	asked.grant = c.grant(allowed, rule)

	signer, err := keys.NewSigner(cfg.KeyType)
	if err != nil {
		return c.Fail(asked, "cannot make a key", err)
	}
	asked.key = signer.PublicKey()

	request.Port, request.User, request.Signer = to.port, to.osUser, signer
	hostKeys := c.unlessRevoked(asked.grant.HostKeyCheck(cfg, to.port, c.manager.Pins))
	asked.Client, err = asked.grant.LogIn(ctx, request, hostKeys)
	if err != nil {
		release()
		return c.failToReach(asked, "cannot log in to the instance", err)
	}
	return nil
}

// unlessRevoked makes a check refuse a revoked host key, and end the login if the key is revoked later.
func (c *Connection) unlessRevoked(configure login.HostKeyCheck) login.HostKeyCheck {
	return func(ctx context.Context, client *ssh.ClientConfig) error {
		if err := configure(ctx, client); err != nil {
			return err
		}
		check := client.HostKeyCallback
		// The callback runs again at each new key exchange, but one condition is enough.
		var once sync.Once
		client.HostKeyCallback = func(host string, address net.Addr, key ssh.PublicKey) error {
			notRevoked := func(cfg *config.Config) bool { return !cfg.Revokes(key) }
			if !notRevoked(c.Config()) {
				return errors.New("the instance's host key is revoked")
			}
			once.Do(func() { c.Require(notRevoked) })
			return check(host, address, key)
		}
		return nil
	}
}
