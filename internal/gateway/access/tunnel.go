package access

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// A Tunnel is a session to a port of an instance, or of a host behind one. It belongs to one goroutine.
type Tunnel struct {
	// One of these is set: Stream if the tunnel ends at the instance, and Forwarded if it leads on to a host.
	Stream    transport.Stream
	Forwarded *forward.Tunnel

	channel    Channel
	to         Address       // as the client wrote it
	grant      *reach.Grant  // nil until a rule has allowed an instance
	remoteHost string        // empty if the tunnel ends at the instance
	pushedFor  string        // the OS user for whom key is pushed; empty if none is
	key        ssh.PublicKey // the client's own
	release    func()
}

func (t *Tunnel) describe(event *audit.Event) {
	t.channel.describe(event)
	event.Mode = modeTunnel
	event.Target = t.to.Host
	event.Port = t.to.Port
	event.Host = t.remoteHost
	describeGrant(event, t.grant)
	if t.pushedFor != "" {
		event.OSUser = t.pushedFor
		event.InstanceKey = ssh.FingerprintSHA256(t.key)
	}
}

func (t *Tunnel) reached() history.Instance {
	instance := instanceOf(t.grant, modeTunnel, t.pushedFor, t.to.Host)
	instance.Host, instance.Port = t.remoteHost, t.to.Port
	return instance
}

// Close ends the session at once.
func (t *Tunnel) Close() {
	if t.Stream != nil {
		t.Stream.Abort()
	} else {
		_ = t.Forwarded.Close()
	}
	t.release()
}

// NoDestination is the denial of a channel whose address cannot be read.
const NoDestination = "the channel names no host and port"

const unrecordedWayIn = "your logins are recorded, and a tunnel to sshd would not be; log in as USER+INSTANCE, " +
	"or ask for `unrecorded: true` in the tunnel's rule"

// OpenTunnel dials an address, if a rule allows it. Where the rules would push the client's key for several OS
// users, osUser chooses one. The caller must close the tunnel.
func (c *Connection) OpenTunnel(channel Channel, to Address, osUser string) (*Tunnel, error) {
	t := &Tunnel{channel: channel, to: to, key: c.Key}
	if to.Port == 0 {
		return nil, c.Deny(t, NoDestination)
	}
	ctx, cancel := context.WithTimeout(c.ctx, limits.OpenTimeout)
	defer cancel()

	var matches []reach.Match
	var dial func(reach.Match) error
	var err error
	if rules := c.Config().RemoteHostRules(c.Identity, to.Host, to.Port); len(rules) > 0 {
		// The host may be any instance at which the user is recorded.
		if rules = rules.Despite(c.Config().RecordedLogins(c.Identity), to.Port); len(rules) == 0 {
			return nil, c.Deny(t, unrecordedWayIn)
		}
		isNotDenied, denied := c.MayGoBehind(t, to)
		if denied != nil {
			return nil, denied
		}
		matches, err = c.findAny(ctx, t, rules)
		dial = func(via reach.Match) error { return c.dialRemoteHost(ctx, t, via, isNotDenied) }
	} else {
		refusal := fmt.Sprintf("%s may not tunnel to port %d of %.100q, or it is not exactly one instance",
			c.User, to.Port, to.Host)
		denied := denial{message: refusal}
		denied.remedies = c.remedies(c.Config().RemoteHostRules(c.AsIfApproved(), to.Host, to.Port), "")
		rules := func(id policy.Identity) policy.Rules { return c.Config().PortRules(id, to.Port) }
		matches, err = c.find(ctx, t, to.Host, rules, denied)
		dial = func(allowed reach.Match) error { return c.dialInstance(ctx, t, allowed, osUser) }
	}
	if err == nil {
		err = c.tryEach(ctx, t, matches, dial)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// dialInstance opens the session and pushes any key. If only the push fails, the tunnel goes ahead
// without it, since the user may have another way in.
func (c *Connection) dialInstance(ctx context.Context, t *Tunnel, allowed reach.Match, namedUser string) error {
	t.pushedFor = ""
	if allowed.Rules = c.tunnelRules(c.Config(), allowed.Instance, t.to.Port); len(allowed.Rules) == 0 {
		return c.denyWith(t, denial{message: unrecordedWayIn, instance: allowed.Instance.ID})
	}
	osUser, rule, err := allowed.Rules.PushFor(t.to.Port, namedUser)
	if err != nil {
		return c.Deny(t, err.Error())
	}
	wanted := login.Request{Port: t.to.Port, KeyMayPrompt: true}
	if osUser != "" && canPush(t.key) {
		t.pushedFor = osUser
		wanted.User, wanted.Key = osUser, t.key
	}
	// The key is pushed again if the client is slow to log in, so this may be called during the relay.
	wanted.OnPushFailed = func(err error) { _ = c.Fail(t, "no key was pushed", err) }
	t.release = c.Require(c.mayTunnel(allowed.Instance, t.to.Port, t.pushedFor))
	t.grant = c.grant(allowed, rule)
	stream, err := t.grant.Tunnel(ctx, wanted)
	if err != nil {
		t.release()
		return c.failToReach(t, "cannot reach the instance", err)
	}
	if stream.AwaitKey(ctx) != nil {
		t.pushedFor = ""
	}
	t.Stream = stream
	return nil
}

// canPush is false for a certificate, because the key inside it would be pushed without its limits.
func canPush(key ssh.PublicKey) bool {
	return key != nil && (key.Type() == ssh.KeyAlgoED25519 || key.Type() == ssh.KeyAlgoRSA)
}

// tunnelRules returns the rules that allow a tunnel to a port of an instance.
func (c *Connection) tunnelRules(cfg *config.Config, instance policy.Target, port int) policy.Rules {
	return cfg.TunnelRules(c.Identity, instance, port, c.manager.Cloud.OwnAccount())
}

// mayTunnel returns the condition of a tunnel to an instance, and of its push if there is one.
func (c *Connection) mayTunnel(instance policy.Target, port int, pushedFor string) Condition {
	return func(cfg *config.Config) bool {
		rules := c.tunnelRules(cfg, instance, port)
		if len(rules) == 0 {
			return false
		}
		osUser, _, err := rules.PushFor(port, pushedFor)
		return pushedFor == "" || err == nil && osUser == pushedFor
	}
}

func (c *Connection) dialRemoteHost(ctx context.Context, t *Tunnel, via reach.Match, also Condition) (err error) {
	to := ssm.Forwarding{Host: strings.ToLower(t.to.Host), Port: t.to.Port, ReplyWait: c.ReplyWait(), Single: true}
	t.release = c.Require(func(cfg *config.Config) bool {
		rules := cfg.RemoteHostRules(c.Identity, to.Host, to.Port).For(via.Instance)
		return len(rules.Despite(cfg.RecordedLogins(c.Identity), to.Port)) > 0 && also(cfg)
	})
	t.remoteHost = to.Host
	t.grant = c.grant(via, via.Rules[0])
	t.Forwarded, err = t.grant.Forward(ctx, to)
	if err != nil {
		t.release()
		return c.failToReach(t, "cannot reach the instance", err)
	}
	return nil
}

// MayGoBehind denies a host that a deny may cover, and otherwise returns the condition that none does.
func (c *Connection) MayGoBehind(about Request, to Address) (Condition, error) {
	cfg, behind := c.Config(), policy.Behind{Host: to.Host, Port: to.Port}
	if len(cfg.DeniesFor(c.Identity)) > 0 && !behind.IsLoopback() && behind.CanBeSearchedFor() {
		behind = c.manager.Cloud.Identify(c.ctx, cfg, behind)
	}
	allowed := func(cfg *config.Config) bool { return to.Socket != "" || !cfg.DeniesBehind(c.Identity, behind) }
	if !allowed(cfg) {
		const format = "some instances are denied to %s, and %.100q is not known to be none of them"
		return nil, c.Deny(about, fmt.Sprintf(format, c.User, to.Host))
	}
	return allowed, nil
}

// ReplyWait is how long a tunnel waits for more of the reply, once the client's input has ended.
func (c *Connection) ReplyWait() time.Duration {
	return cmp.Or(time.Duration(c.Config().ReplyWait), relay.DefaultReplyWait)
}
