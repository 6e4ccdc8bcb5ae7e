package sshd

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits/budget"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
)

// A client is an authenticated connection. It is what the handlers of its channels have in common.
type client struct {
	access   *access.Connection
	conn     *ssh.ServerConn
	socket   *sshconn.CountedConn
	software sshconn.Software
	route    policy.Route
	routeErr error // why the SSH user name is not a route
	bytes    *prometheus.CounterVec

	// workers must finish before the connection is closed in the audit log.
	workers sync.WaitGroup
	// channels counts every channel so far, including those that were refused.
	channels atomic.Int32
}

// wantsLogin reports whether the route names an instance. If not, the client may only tunnel, or use the menu.
func (c *client) wantsLogin() bool { return c.route.Target != "" }

// runChannel numbers a channel, and handles it in the background if the limits have room for it.
func (c *client) runChannel(opening ssh.NewChannel, handle func(ssh.NewChannel, access.Channel)) {
	asked := access.Channel{Number: int(c.channels.Add(1)), Kind: opening.ChannelType()}
	cost := int64(budget.ChannelCost + len(opening.ExtraData()))
	if !c.wantsLogin() {
		cost += budget.SessionCost
	}
	release, err := c.access.TakeChannel(asked, cost)
	if err != nil {
		_ = opening.Reject(ssh.ResourceShortage, err.Error())
		return
	}
	c.workers.Go(func() {
		defer release()
		if !c.access.Ended() {
			handle(opening, asked)
		}
	})
}

func outcomeOf(channel *sshconn.Metered, err error) access.Outcome {
	in, out := channel.Bytes()
	return access.Outcome{BytesIn: in, BytesOut: out, Lasted: channel.Age(), Err: err}
}

// A connection hands each of a client's requests to its handler.
type connection struct {
	*client
	forwarder *forwarder
	sessions  *sessions
	menu      *menu
}

func (s *Server) serve(ctx context.Context, h *handshake) {
	c := &client{
		conn: h.conn, socket: h.socket, software: sshconn.Software(h.conn.ClientVersion()), bytes: s.Access.Metrics.Bytes,
	}
	c.route, c.routeErr = policy.ParseRoute(h.conn.User())
	cost := int64(budget.ConnectionCost)
	if c.wantsLogin() {
		cost += budget.SessionCost // A login has one SSM session for all its channels.
	}
	var refusal error
	c.access, refusal = s.Access.Open(ctx, h.connectionID, h.who, cost)
	c.conn.Conn, h.channels, h.requests = h.inflow.Charge(c.access.Share, c.conn.Conn, h.channels, h.requests)

	login := &upstreamLogin{client: c, done: make(chan struct{})}
	forwarder := &forwarder{client: c, login: login}
	login.onChannel = forwarder.acceptFromInstance
	sessions := &sessions{client: c, login: login, forwarder: forwarder}
	handlers := &connection{client: c, forwarder: forwarder, sessions: sessions}
	handlers.menu = &menu{c, sessions, s}
	c.access.OnNotice(sessions.notices.warn)
	context.AfterFunc(c.access.Context(), func() { sessions.notices.hangUp(c.conn, c.access.Cause()) })
	if refusal != nil {
		c.turnAway(h.channels, refusal)
	}

	if c.wantsLogin() {
		login.choose(c.route)
		c.workers.Go(login.startUnasked)
	}
	c.workers.Go(func() {
		for message := range h.requests {
			_ = message.Reply(forwarder.handleGlobal(message))
		}
	})
	for opening := range h.channels {
		c.runChannel(opening, handlers.handleChannel)
	}
	// A client leaves when its login fails or is lost, and then that is the cause.
	c.access.End(cmp.Or(login.failure(), access.ErrClientLeft))
	c.workers.Wait()
	c.access.Close(login.established())
}

// turnAway ends a connection for which there is no room. The SSH library can tell a client why only in
// the answer to a channel, so it waits a moment for one.
func (c *client) turnAway(channels <-chan ssh.NewChannel, cause error) {
	defer c.access.End(cause)
	timeout := time.AfterFunc(failedLoginGrace, func() { c.access.End(cause) })
	defer timeout.Stop()
	if opening, ok := <-channels; ok {
		_ = opening.Reject(ssh.ResourceShortage, "ssm-gatewayd: "+cause.Error()+".")
	}
}

func (c *connection) handleChannel(opening ssh.NewChannel, asked access.Channel) {
	expired := c.access.DenyIfExpired(asked)
	switch {
	case expired != nil:
		// When its shared connection rejects a session, ssh makes a new one, with any new certificate.
		_ = opening.Reject(ssh.Prohibited, "ssm-gatewayd: "+expired.Error()+".")
	case asked.Kind == "session":
		if err := c.openSession(opening, asked); err != nil {
			c.refuseSession(opening, err)
		}
	case c.routeErr != nil:
		c.reject(opening, c.access.Deny(asked, c.routeErr.Error()))
	case asked.Kind == "direct-tcpip":
		if err := c.openTCP(opening, asked); err != nil {
			c.reject(opening, err)
		}
	case asked.Kind == "direct-streamlocal@openssh.com" && c.wantsLogin():
		if err := c.forwarder.openLocal(opening, asked); err != nil {
			c.reject(opening, err)
		}
	default:
		err := c.access.Deny(asked, "this kind of channel is not relayed")
		_ = opening.Reject(ssh.UnknownChannelType, err.Error())
	}
}

// openSession returns an error only if it has not answered the opening.
func (c *connection) openSession(opening ssh.NewChannel, asked access.Channel) error {
	if c.routeErr != nil {
		return c.access.Deny(asked, c.routeErr.Error())
	}
	if c.wantsLogin() {
		return c.sessions.open(opening, asked)
	}
	c.menu.open(opening, asked)
	return nil
}

// openTCP returns an error only if it has not answered the opening.
func (c *connection) openTCP(opening ssh.NewChannel, asked access.Channel) error {
	if c.wantsLogin() {
		return c.forwarder.openLocal(opening, asked)
	}
	return c.openTunnel(opening, asked)
}
