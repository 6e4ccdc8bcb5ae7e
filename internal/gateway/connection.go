package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/proxy"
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
	c.upstream = sync.OnceValues(c.logIn)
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
		c.tellAndHangUp(opening, c.deny(event, c.badRoute.Error(), ""))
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

// denial is a refusal, in words that a client may see.
type denial string

func (d denial) Error() string { return "denied: " + string(d) }

// deny audits a refusal. The detail is for the log alone.
func (c *connection) deny(event audit.Event, told, detail string) error {
	event.Reason = strings.TrimSuffix(told+": "+detail, ": ")
	_ = c.record(audit.Denial, event)
	return denial(told)
}

// fail audits a failure, and returns what a client may know of it.
func (c *connection) fail(event audit.Event, told string, err error) error {
	explained := proxy.Explain(err)
	if event.Reason = told + ": " + explained.Problem; c.life.Err() == nil {
		_ = c.record(audit.Failure, event)
	}
	// Before a rule has allowed an instance, AWS's words might reveal one. Later
	// they would still show the gateway's own role.
	if event.Rules != nil && !errors.Is(explained, proxy.ErrDenied) {
		told = event.Reason
	}
	return fmt.Errorf("%s (the audit log has this as connection %s)", told, event.Connection)
}

// explain adds to a denial what the user may do.
func (c *connection) explain(err error) []string {
	lines := []string{"ssm-gatewayd: " + err.Error() + "."}
	if _, denied := errors.AsType[denial](err); denied {
		lines = append(lines, c.grants()...)
	}
	return lines
}

func (c *connection) grants() []string {
	grants := c.config().Describe(c.identity)
	if len(grants) == 0 {
		return []string{"No rule lets " + c.identity.User + " reach anything."}
	}
	lines := []string{c.identity.User + " may:"}
	for _, grant := range grants {
		lines = append(lines, "  - "+grant)
	}
	return lines
}

// reject refuses a channel that err kept from opening. ssh shows only one line.
func (c *connection) reject(opening ssh.NewChannel, err error) {
	if err == nil {
		return
	}
	reason := ssh.ConnectionFailed
	if _, denied := errors.AsType[denial](err); denied {
		reason = ssh.Prohibited
	}
	_ = opening.Reject(reason, strings.Join(c.explain(err), " "))
}

func (c *connection) showHelp(opening ssh.NewChannel, event audit.Event) {
	event.Type = "help"
	if c.record(audit.Channel, event) == nil {
		// A script that forgot its route must not think that its command ran.
		answer(opening, append([]string{"ssm-gatewayd: the user name has no route, so nothing was run."}, c.grants()...), true)
	}
}

// tellAndHangUp ends the connection too, so that a ControlMaster does not keep a failure.
func (c *connection) tellAndHangUp(opening ssh.NewChannel, err error) {
	answer(opening, c.explain(err), false)
	select {
	case <-c.life.Done():
	case <-time.After(partingTime):
		c.end(err)
	}
}

// partingTime is for a peer to take in our last words before it loses the connection.
const partingTime = time.Second

// answer plays a session that prints lines and exits. It fails unless it is help
// for someone who asked for a shell.
func answer(opening ssh.NewChannel, lines []string, help bool) {
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	newline := "\n"
	for request := range requests {
		_ = request.Reply(true, nil)
		if request.Type == "pty-req" {
			newline = "\r\n"
		} else if startsSession(request) {
			var out io.Writer = channel.Stderr()
			status := exitStatus{1}
			if help && request.Type == "shell" {
				out, status = channel, exitStatus{0}
			}
			go ssh.DiscardRequests(requests)
			_, _ = io.WriteString(out, strings.Join(lines, newline)+newline)
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status))
			break
		}
	}
	_ = channel.Close()
}
