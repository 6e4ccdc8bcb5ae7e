package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A standingForward is a kind of forwarding that lasts as long as the connection once it is
// set up, and for which the instance opens the channels.
type standingForward struct {
	name        string
	channelType string
	needs       policy.Forwards
}

var (
	agentForward  = standingForward{"agent", "auth-agent@openssh.com", policy.Forwards{Agent: true}}
	x11Forward    = standingForward{"X11", "x11", policy.Forwards{X11: true}}
	remoteForward = standingForward{"remote", "forwarded-tcpip", policy.Forwards{Remote: true}}
	socketForward = standingForward{"remote", "forwarded-streamlocal@openssh.com", policy.Forwards{Remote: true}}
)

// forwarder decides on and relays the forwarding inside a login.
type forwarder struct {
	client  *client
	config  currentConfig
	auditor *auditor
	claims  *claims
	login   *upstreamLogin
	slots   *channelSlots
	metrics *metrics

	mu sync.Mutex // guards expected
	// expected has the types of channel that the instance may open, because the client asked for them.
	expected []string
}

// couldAllow spares a login to the instance for what no rule would allow anywhere.
func (f *forwarder) couldAllow(wanted policy.Forwards) bool {
	identity := f.client.identity
	return f.config().LoginRules(identity, f.client.route.OSUser).Terms(identity).Include(wanted)
}

// allow reports whether a standing forward is granted. If it is, the instance may open its channels.
func (f *forwarder) allow(upstream *upstream, kind standingForward, about request) bool {
	allowed := func(cfg *config.Config) bool { return upstream.terms(cfg).Include(kind.needs) }
	if !allowed(f.config()) {
		f.refuse(kind, about)
		return false
	}
	if f.expect(kind.channelType) {
		f.claims.hold(allowed)
	}
	return true
}

func (f *forwarder) refuse(kind standingForward, about request) {
	message := kind.name + " forwarding is not granted"
	if kind.needs.Remote {
		_ = f.auditor.deny(about, message)
		return
	}
	// Many people have ForwardAgent or ForwardX11 on for every host.
	f.auditor.decline(about, message)
}

func (f *forwarder) expect(channelType string) (isNew bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if slices.Contains(f.expected, channelType) {
		return false
	}
	f.expected = append(f.expected, channelType)
	return true
}

func (f *forwarder) expects(channelType string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.expected, channelType)
}

// openLocal relays -L. It returns an error only if it has not answered the opening.
func (f *forwarder) openLocal(opening ssh.NewChannel, channel sshRequest) error {
	to, ok := destinationOf(opening)
	if !ok {
		return f.auditor.deny(channel, noDestination)
	}
	asked := forwardRequest{sshRequest: channel, address: &to}
	refusal := fmt.Sprintf("forwarding to %s is not granted in this login", to)
	if !f.couldAllow(policy.Forwards{Local: true}) {
		return f.auditor.deny(asked, refusal)
	}
	upstream, err := f.login.get()
	if err != nil {
		return err
	}
	asked.login = upstream.request
	allowed := mayForwardLocal(upstream, to)
	if !allowed(f.config()) {
		return f.auditor.deny(asked, refusal)
	}
	release := f.claims.hold(allowed)
	defer release()
	if err := f.auditor.openChannel(asked); err != nil {
		return err
	}
	client, instance, err := repeatOpening(opening, upstream.conn, opening.ExtraData())
	if err != nil {
		f.auditor.closeChannel(asked, outcome{err: err})
		return nil
	}
	f.relay(asked, client, instance)
	return nil
}

// mayForwardLocal also demands a tunnel rule for an SSH port. Whatever the host is called, that
// port may be the instance's own, and so a way around the login's limits.
func mayForwardLocal(upstream *upstream, to address) claim {
	port := to.port
	if strings.Contains(to.socket, "ssh-unix-local") {
		port = target.SSHPort // Since its version 256, systemd has sshd listen there too.
	}
	return func(cfg *config.Config) bool {
		if !upstream.terms(cfg).Local {
			return false
		}
		if port != target.SSHPort && port != upstream.port {
			return true
		}
		return len(cfg.PortRules(upstream.identity, port).For(upstream.instance)) > 0
	}
}

// acceptFromInstance relays, in the background, a channel that the instance opens.
func (f *forwarder) acceptFromInstance(upstream *upstream, opening ssh.NewChannel) {
	f.slots.run(opening, func(opening ssh.NewChannel, channel sshRequest) {
		asked := forwardRequest{sshRequest: channel, login: upstream.request}
		listener, ok := destinationOf(opening)
		if ok && strings.HasPrefix(channel.kind, "forwarded-") {
			asked.address = &listener
		}
		f.openToClient(opening, asked)
	})
}

func (f *forwarder) openToClient(opening ssh.NewChannel, asked forwardRequest) {
	if !f.expects(asked.kind) {
		err := f.auditor.deny(asked, "the instance opened a channel that the client did not ask for")
		_ = opening.Reject(ssh.Prohibited, err.Error())
		return
	}
	if f.auditor.openChannel(asked) != nil {
		return
	}
	instance, client, err := repeatOpening(opening, f.client.conn, opening.ExtraData())
	if err != nil {
		f.auditor.closeChannel(asked, outcome{err: err})
		return
	}
	f.relay(asked, client, instance)
}

func (f *forwarder) relay(asked forwardRequest, client, instance openChannel) {
	metered := newMeteredChannel(client.Channel, f.metrics)
	client.Channel = metered
	bridge(client, instance)
	f.auditor.closeChannel(asked, outcome{usage: metered.usage()})
}

// handleGlobal answers a request that is for the whole connection. Only -R and keep-alives are relayed.
func (f *forwarder) handleGlobal(message *ssh.Request) (ok bool, reply []byte) {
	switch message.Type {
	case "tcpip-forward", "cancel-tcpip-forward":
		return f.handleRemote(message, remoteForward)
	case "streamlocal-forward@openssh.com", "cancel-streamlocal-forward@openssh.com":
		return f.handleRemote(message, socketForward)
	}
	upstream := f.login.established()
	if upstream != nil && isKeepAlive(message) {
		// The answer waits for the instance's, so that the client also notices one that has frozen.
		_, _, _ = upstream.conn.SendRequest("keepalive@openssh.com", message.WantReply, nil)
	}
	return false, nil
}

func (f *forwarder) handleRemote(message *ssh.Request, kind standingForward) (ok bool, reply []byte) {
	listener, ok := listenerOf(message)
	asked := forwardRequest{sshRequest: sshRequest{kind: message.Type}, address: &listener}
	if !ok || !f.client.wantsLogin() || !f.couldAllow(kind.needs) {
		f.refuse(kind, asked)
		return false, nil
	}
	expired := f.client.expired(f.config())
	if expired != nil && !strings.HasPrefix(message.Type, "cancel-") {
		_ = f.auditor.deny(asked, expired.Error())
		return false, nil
	}
	upstream, err := f.login.get()
	if err != nil {
		return false, nil
	}
	asked.login = upstream.request
	if !f.allow(upstream, kind, asked) {
		return false, nil
	}

	ok, reply, err = upstream.conn.SendRequest(message.Type, true, message.Payload)
	if !ok {
		_ = f.auditor.fail(asked, "no remote forwarding", cmp.Or(err, errInstanceRefused))
		return false, nil
	}
	var bound boundPortPayload
	if listener.port == 0 && ssh.Unmarshal(reply, &bound) == nil {
		listener.port = int(bound.Port)
	}
	// The event can wait for the answer, because nothing passes through a listener without an event of its own.
	return f.auditor.openChannel(asked) == nil, reply
}
