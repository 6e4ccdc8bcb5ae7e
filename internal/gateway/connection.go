package gateway

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// connection is one authenticated client.
type connection struct {
	gateway  *Gateway
	ssh      *ssh.ServerConn
	channels <-chan ssh.NewChannel
	requests <-chan *ssh.Request

	identity policy.Identity
	route    policy.Route
	badRoute error
	event    audit.Event // what all of its events have in common

	life    context.Context // its cause is why the connection ended
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	lastChannel atomic.Int32
	// upstream logs in to the route's instance, once and only when something needs it.
	upstream func() (*upstream, error)
	loggedIn atomic.Pointer[upstream]

	mu     sync.Mutex
	claims map[*claim]struct{}
}

// A claim is something in use that every later configuration must still allow.
type claim func(*policy.Config) bool

func newConnection(g *Gateway, conn *ssh.ServerConn, channels <-chan ssh.NewChannel, requests <-chan *ssh.Request, event audit.Event) *connection {
	c := &connection{gateway: g, ssh: conn, channels: channels, requests: requests, event: event, claims: map[*claim]struct{}{}}
	c.identity = conn.Permissions.ExtraData[identityKey{}].(policy.Identity)
	c.route, c.badRoute = policy.ParseRoute(conn.User())
	c.event.User, c.event.Key, c.event.Route = c.identity.User, c.identity.Fingerprint(), conn.User()
	if certificate := c.identity.Certificate(); certificate != nil {
		c.event.CertificateID, c.event.Serial = certificate.KeyId, certificate.Serial
	}
	c.life, c.end = context.WithCancelCause(g.life)
	c.upstream = sync.OnceValues(func() (*upstream, error) {
		u, err := c.logIn()
		if c.loggedIn.Store(u); err != nil {
			// Once it has been told, a client that stays must not be left with a failure for good.
			time.AfterFunc(2*partingTime, func() { c.end(err) })
		}
		return u, err
	})
	return c
}

func (c *connection) config() *policy.Config { return c.gateway.config.Load() }

var errClientLeft = errors.New("the client left")

func (c *connection) serve() {
	g, began := c.gateway, time.Now()
	context.AfterFunc(c.life, func() { _ = c.ssh.Close() })
	if release := g.limits.connectionsByUser.take(c.identity.User, c.config().Limits.ConnectionsPerUser); release == nil {
		c.end(c.deny(c.event, "too many connections", ""))
	} else {
		defer release()
		_ = c.record(audit.Login, c.event)
	}
	g.metrics.connections.Inc()
	defer g.metrics.connections.Dec()
	g.mu.Lock()
	g.connections[c] = struct{}{}
	g.peak = max(g.peak, len(g.connections))
	g.mu.Unlock()
	// A certificate that expires later does not end a connection, as in sshd.
	c.hold(func(config *policy.Config) bool {
		identity, err := config.Identify(c.identity.Key, c.identity.At)
		return err == nil && identity.User == c.identity.User
	})

	c.workers.Go(func() {
		for request := range c.requests {
			ok, payload := c.handleGlobal(request)
			_ = request.Reply(ok, payload)
		}
	})
	for opening := range c.channels {
		c.withSlot(opening, c.handleChannel)
	}
	c.end(errClientLeft)
	c.workers.Wait()

	g.mu.Lock()
	delete(g.connections, c)
	g.mu.Unlock()
	closed := c.event
	if u := c.loggedIn.Load(); u != nil {
		closed = u.event // even if no channel ever started
	}
	closed.Seconds, closed.Reason = time.Since(began).Seconds(), context.Cause(c.life).Error()
	_ = c.record(audit.Close, closed)
}

// withSlot handles a channel in the background, if the limits have room for it.
func (c *connection) withSlot(opening ssh.NewChannel, handle func(ssh.NewChannel, audit.Event)) {
	g, limits := c.gateway, c.config().Limits
	event := c.event
	event.Channel, event.Type = int(c.lastChannel.Add(1)), opening.ChannelType()
	releaseOwn := g.limits.channelsByConnection.take(event.Connection, limits.ChannelsPerConnection)
	releaseUsers := g.limits.channelsByUser.take(event.User, limits.ChannelsPerUser)
	release := func() {
		for _, release := range []func(){releaseOwn, releaseUsers} {
			if release != nil {
				release()
			}
		}
	}
	if releaseOwn == nil || releaseUsers == nil {
		release()
		_ = opening.Reject(ssh.ResourceShortage, c.deny(event, "too many channels", "").Error())
		return
	}
	g.metrics.channels.Inc()
	c.workers.Go(func() {
		defer g.metrics.channels.Dec()
		defer release()
		if c.life.Err() == nil {
			handle(opening, event)
		}
	})
}

func (c *connection) handleChannel(opening ssh.NewChannel, event audit.Event) {
	session, forward := opening.ChannelType() == "session", opening.ChannelType() == "direct-tcpip"
	switch {
	case session && c.badRoute != nil:
		c.tell(opening, c.deny(event, c.badRoute.Error(), ""))
	case session && c.route.Target == "":
		c.showHelp(opening, event)
	case session:
		c.relaySession(opening, event)
	case c.badRoute != nil:
		c.reject(opening, c.deny(event, c.badRoute.Error(), ""))
	case forward && c.route.Target == "":
		c.reject(opening, c.tunnel(opening, event))
	case forward:
		c.reject(opening, c.forwardLocal(opening, event))
	default:
		_ = opening.Reject(ssh.UnknownChannelType, c.deny(event, "this kind of channel is not relayed", "").Error())
	}
}

var errNoLongerAllowed = errors.New("the configuration no longer allows it")

// hold registers a claim, and checks it at once, in case a reload has just gone by.
func (c *connection) hold(allowed claim) (release func()) {
	c.mu.Lock()
	c.claims[&allowed] = struct{}{}
	c.mu.Unlock()
	if !allowed(c.config()) {
		c.end(errNoLongerAllowed)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.claims, &allowed)
	}
}

func (c *connection) recheck() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for allowed := range c.claims {
		if !(*allowed)(c.config()) {
			c.end(errNoLongerAllowed)
		}
	}
}

// record ends the connection if the audit log cannot be written. It also fails on a
// connection that has ended, so that nothing more starts there.
func (c *connection) record(kind audit.Kind, event audit.Event) error {
	event.Kind = kind
	if err := c.gateway.record(event); err != nil {
		c.end(err)
	}
	return context.Cause(c.life)
}
