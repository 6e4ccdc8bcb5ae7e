package gateway

import (
	"fmt"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

func (c *connection) mayForward(u *upstream, wanted policy.Forwards) claim {
	return func(config *policy.Config) bool {
		terms, _ := c.terms(config, u)
		return terms.Include(wanted)
	}
}

// grantForGood checks a kind of forwarding that, once set up, lasts as long as the connection.
func (c *connection) grantForGood(u *upstream, granted *atomic.Bool, wanted policy.Forwards, name string, event audit.Event) bool {
	allowed := c.mayForward(u, wanted)
	if !allowed(c.config()) {
		_ = c.deny(event, name+" forwarding is not granted", "")
		return false
	}
	if !granted.Swap(true) {
		c.hold(allowed)
	}
	return true
}

// forwardLocal is -L inside a login. It returns an error only before accepting the channel.
func (c *connection) forwardLocal(opening ssh.NewChannel, event audit.Event) error {
	host, port, err := c.parseOpening(opening, event)
	if err != nil {
		return err
	}
	refusal := fmt.Sprintf("forwarding to port %d is not granted in this login", port)
	if event.Host, event.Port = host, port; !c.couldForward(policy.Forwards{Local: true}) {
		return c.deny(event, refusal, "")
	}
	u, err := c.upstream()
	if err != nil {
		return err
	}
	event = u.describe(event)
	event.Host, event.Port = host, port
	// Under any name, an SSH port may be the instance's own, and a way around the
	// login's limits. So that takes a tunnel grant too.
	allowed := func(config *policy.Config) bool {
		return c.mayForward(u, policy.Forwards{Local: true})(config) &&
			(port != 22 && port != u.port || len(config.PortRules(c.identity, port).For(u.target)) > 0)
	}
	if !allowed(c.config()) {
		return c.deny(event, refusal, "")
	}
	defer c.hold(allowed)()
	if err := c.record(audit.Channel, event); err != nil {
		return err
	}
	c.bridge(opening, u, true, event)
	return nil
}

// couldForward spares a login to the instance for what no rule could allow there.
func (c *connection) couldForward(wanted policy.Forwards) bool {
	return c.config().LoginRules(c.identity, c.route.Account).Terms(c.identity).Include(wanted)
}

// forwardBack relays a channel that the instance opens, if the client asked for its kind.
func (c *connection) forwardBack(u *upstream, opening ssh.NewChannel, event audit.Event) {
	asked := map[string]*atomic.Bool{"auth-agent@openssh.com": &u.agent, "x11": &u.x11, "forwarded-tcpip": &u.remote}[opening.ChannelType()]
	if asked == nil || !asked.Load() {
		_ = opening.Reject(ssh.Prohibited, c.deny(event, "the instance opened a channel that the client did not ask for", "").Error())
	} else if c.record(audit.Channel, event) == nil {
		c.bridge(opening, c.ssh, false, event)
	}
}

// bridge repeats an opening on the other connection, and relays the two channels.
func (c *connection) bridge(opening ssh.NewChannel, other ssh.Conn, byClient bool, event audit.Event) {
	far, farRequests, err := other.OpenChannel(opening.ChannelType(), opening.ExtraData())
	if err != nil {
		passRejection(opening, err)
		c.recordClose(event, c.meter(nil), err)
		return
	}
	near, nearRequests, err := opening.Accept()
	if err != nil {
		go ssh.DiscardRequests(farRequests)
		_ = far.Close()
		c.recordClose(event, c.meter(nil), err)
		return
	}
	if !byClient {
		near, nearRequests, far, farRequests = far, farRequests, near, nearRequests
	}
	client := c.meter(near)
	joinChannels(client, nearRequests, far, farRequests)
	c.recordClose(event, client, nil)
}

// handleGlobal answers a request that is for the whole connection. Only -R is relayed.
func (c *connection) handleGlobal(request *ssh.Request) (ok bool, reply []byte) {
	event := c.event
	event.Type = request.Type
	var listen struct {
		Host string
		Port uint32
	}
	switch request.Type {
	case "tcpip-forward", "cancel-tcpip-forward":
	case "streamlocal-forward@openssh.com":
		_ = c.deny(event, "Unix sockets are not relayed", "")
		return false, nil
	default:
		return false, nil
	}
	remote := policy.Forwards{Remote: true}
	if c.route.Target == "" || ssh.Unmarshal(request.Payload, &listen) != nil || !c.couldForward(remote) {
		_ = c.deny(event, "remote forwarding is not granted", "")
		return false, nil
	}
	u, err := c.upstream()
	if err != nil {
		return false, nil
	}
	event = u.describe(event)
	event.Host, event.Port = listen.Host, int(listen.Port)
	if !c.grantForGood(u, &u.remote, remote, "remote", event) || c.record(audit.Channel, event) != nil {
		return false, nil
	}
	ok, reply, err = u.SendRequest(request.Type, true, request.Payload)
	return ok && err == nil, reply
}
