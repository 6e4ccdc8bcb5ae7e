package gateway

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// A client is the authenticated end of one connection. It is fixed once made.
type client struct {
	conn     *ssh.ServerConn
	socket   *countedConn
	channels <-chan ssh.NewChannel
	requests <-chan *ssh.Request
	inflow   *budget.Inflow
	account  *budget.Share

	connectionID string
	identity     policy.Identity
	route        policy.Route
	routeErr     error // why the SSH user name is not a route
}

// wantsLogin reports whether the route names an instance. If not, the client may only tunnel.
func (c *client) wantsLogin() bool { return c.route.Target != "" }

func (c *client) describe(event *audit.Event) {
	event.Connection = c.connectionID
	event.Source = c.conn.RemoteAddr().String()
	event.Route = c.conn.User()
	describeIdentity(event, c.identity)
}

func describeIdentity(event *audit.Event, identity policy.Identity) {
	event.User = identity.User
	event.Key = identity.Fingerprint()
	if certificate := identity.Certificate(); certificate != nil {
		event.CertificateID = certificate.KeyId
		event.Serial = certificate.Serial
	}
}

// connection hands each of a client's requests to the part whose job it is. The parts
// own all the state that changes.
type connection struct {
	gateway *Gateway
	client  *client
	life    *lifetime

	claims    *claims
	auditor   *auditor
	slots     *channelSlots
	refuser   *refuser
	tunnels   *tunnels
	login     *upstreamLogin
	forwarder *forwarder
	sessions  *sessions
	lobby     *lobby
}

func newConnection(g *Gateway, client *client) *connection {
	cfg := g.config.Load
	life := newLifetime(g.life.ctx)
	client.openAccount(g.limits.budget, life)
	claims := newClaims(cfg, life)
	auditor := &auditor{client: client, life: life, log: g.auditLog, limits: g.limits}
	slots := &channelSlots{
		client: client, life: life, config: cfg, auditor: auditor,
		limits: g.limits, metrics: g.metrics,
	}
	authorizer := &authorizer{
		client: client, config: cfg, auditor: auditor,
		cloud: g.cloud, limits: g.limits, metrics: g.metrics,
	}
	tunnels := &tunnels{
		client: client, life: life, config: cfg, auditor: auditor,
		claims: claims, authorizer: authorizer, slots: slots, metrics: g.metrics,
	}
	login := &upstreamLogin{
		client: client, life: life, config: cfg, auditor: auditor,
		claims: claims, authorizer: authorizer, pins: g.records.pins, done: make(chan struct{}),
	}
	forwarder := &forwarder{
		client: client, config: cfg, auditor: auditor,
		claims: claims, login: login, slots: slots, metrics: g.metrics,
	}
	if client.wantsLogin() {
		login.choose(client.route)
	}
	login.onChannel = forwarder.acceptFromInstance
	sessions := &sessions{
		client: client, life: life, config: cfg, auditor: auditor,
		claims: claims, login: login, forwarder: forwarder,
		archive: g.records.archive, metrics: g.metrics, logger: g.logger,
	}
	refuser := &refuser{client: client, config: cfg}
	lobby := &lobby{
		client: client, life: life, config: cfg, auditor: auditor,
		authorizer: authorizer, refuser: refuser, sessions: sessions,
	}
	return &connection{
		gateway:   g,
		client:    client,
		life:      life,
		claims:    claims,
		auditor:   auditor,
		slots:     slots,
		refuser:   refuser,
		lobby:     lobby,
		tunnels:   tunnels,
		login:     login,
		forwarder: forwarder,
		sessions:  sessions,
	}
}

var errClientLeft = errors.New("the client left")

func (c *connection) serve() {
	g := c.gateway
	began := time.Now()
	context.AfterFunc(c.life.ctx, func() { c.sessions.farewells.hangUp(c.client.conn, c.life.cause()) })

	defer c.client.account.Close()
	release, err := g.limits.takeConnection(c.client, g.config.Load().Limits)
	if err == nil {
		defer release()
		c.auditor.openConnection()
	} else {
		c.turnAway(c.auditor.deny(wholeConnection{}, err.Error()))
	}
	g.metrics.connections.Inc()
	defer g.metrics.connections.Dec()
	g.connections.add(c.claims, c.client.identity)
	c.claims.hold(c.identityHolds)
	c.limitAge(began)

	c.life.workers.Go(func() {
		for message := range c.client.requests {
			_ = message.Reply(c.forwarder.handleGlobal(message))
		}
	})
	if c.client.wantsLogin() {
		c.life.workers.Go(c.login.startUnasked)
	}
	for opening := range c.client.channels {
		c.slots.run(opening, c.handleChannel)
	}
	// A client leaves when its login fails or is lost, and then that is the cause.
	c.life.end(cmp.Or(c.login.failure(), errClientLeft))
	c.life.workers.Wait()

	g.connections.remove(c.claims)
	// The last event names the login, even if no channel ever started in it.
	var about request = wholeConnection{}
	if upstream := c.login.established(); upstream != nil {
		about = upstream.request
	}
	c.auditor.closeConnection(about, time.Since(began))
}

// identityHolds judges a certificate by the time of the handshake. As in sshd, one that
// expires later does not end a connection.
func (c *connection) identityHolds(cfg *config.Config) bool {
	return cfg.Upholds(c.client.identity, time.Now())
}

func (c *connection) handleChannel(opening ssh.NewChannel, asked sshRequest) {
	expired := c.client.expired(c.gateway.config.Load())
	switch {
	case expired != nil:
		// When its shared connection rejects a session, ssh makes a new one, with any new certificate.
		_ = opening.Reject(ssh.Prohibited, "ssm-gatewayd: "+c.auditor.deny(asked, expired.Error()).Error()+".")
	case asked.kind == "session":
		if err := c.openSession(opening, asked); err != nil {
			c.refuser.refuseSession(opening, err)
		}
	case c.client.routeErr != nil:
		c.refuser.reject(opening, c.auditor.deny(asked, c.client.routeErr.Error()))
	case asked.kind == "direct-tcpip":
		if err := c.openTCP(opening, asked); err != nil {
			c.refuser.reject(opening, err)
		}
	case asked.kind == "direct-streamlocal@openssh.com" && c.client.wantsLogin():
		if err := c.forwarder.openLocal(opening, asked); err != nil {
			c.refuser.reject(opening, err)
		}
	default:
		err := c.auditor.deny(asked, "this kind of channel is not relayed")
		_ = opening.Reject(ssh.UnknownChannelType, err.Error())
	}
}

// openSession returns an error only if it has not answered the opening.
func (c *connection) openSession(opening ssh.NewChannel, asked sshRequest) error {
	if c.client.routeErr != nil {
		return c.auditor.deny(asked, c.client.routeErr.Error())
	}
	if c.client.wantsLogin() {
		return c.sessions.open(opening, asked)
	}
	c.lobby.open(opening, asked)
	return nil
}

// openTCP returns an error only if it has not answered the opening.
func (c *connection) openTCP(opening ssh.NewChannel, asked sshRequest) error {
	if c.client.wantsLogin() {
		return c.forwarder.openLocal(opening, asked)
	}
	return c.tunnels.open(opening, asked)
}
