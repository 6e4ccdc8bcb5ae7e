package sshd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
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
	*client
	login *upstreamLogin

	mu sync.Mutex // guards expected
	// expected has the types of channel that the instance may open, because the client asked for them.
	expected []string
}

// allow reports whether a standing forward is granted. If it is, the instance may open its channels.
func (f *forwarder) allow(upstream *access.Login, kind standingForward, about access.Request) bool {
	allowed := upstream.Forwarding(kind.needs)
	if !allowed(f.access.Config()) {
		f.refuse(kind, about)
		return false
	}
	if f.expect(kind.channelType) {
		f.access.Require(allowed)
	}
	return true
}

func (f *forwarder) refuse(kind standingForward, about access.Request) {
	message := kind.name + " forwarding is not granted"
	if kind.needs.Remote {
		_ = f.access.Deny(about, message)
		return
	}
	// Many people have ForwardAgent or ForwardX11 on for every host.
	f.access.Decline(about, message)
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
func (f *forwarder) openLocal(opening ssh.NewChannel, channel access.Channel) error {
	to, ok := destinationOf(opening)
	if !ok {
		return f.access.Deny(channel, access.NoDestination)
	}
	asked := access.Forward{Channel: channel, Address: &to}
	refusal := fmt.Sprintf("forwarding to %s is not granted in this login", to)
	if !f.access.CouldForward(f.route.OSUser, policy.Forwards{Local: true}) {
		return f.access.Deny(asked, refusal)
	}
	upstream, err := f.login.get()
	if err != nil {
		return err
	}
	asked.Login = upstream
	allowed := upstream.LocalForwarding(to)
	if !allowed(f.access.Config()) {
		return f.access.Deny(asked, refusal)
	}
	isNotDenied, err := f.access.MayGoBehind(asked, to)
	if err != nil {
		return err
	}
	defer f.access.Require(allowed)()
	defer f.access.Require(isNotDenied)()
	if err := f.access.OpenChannel(asked); err != nil {
		return err
	}
	client, instance, err := sshconn.Forward(opening, upstream.Client, opening.ExtraData())
	if err != nil {
		f.access.CloseChannel(asked, access.Outcome{Err: err})
		return nil
	}
	f.relay(asked, client, instance)
	return nil
}

// acceptFromInstance relays, in the background, a channel that the instance opens.
func (f *forwarder) acceptFromInstance(upstream *access.Login, opening ssh.NewChannel) {
	f.runChannel(opening, func(opening ssh.NewChannel, channel access.Channel) {
		asked := access.Forward{Channel: channel, Login: upstream}
		listener, ok := destinationOf(opening)
		if ok && strings.HasPrefix(channel.Kind, "forwarded-") {
			asked.Address = &listener
		}
		f.openToClient(opening, asked)
	})
}

func (f *forwarder) openToClient(opening ssh.NewChannel, asked access.Forward) {
	if !f.expects(asked.Kind) {
		err := f.access.Deny(asked, "the instance opened a channel that the client did not ask for")
		_ = opening.Reject(ssh.Prohibited, err.Error())
		return
	}
	if f.access.OpenChannel(asked) != nil {
		return
	}
	instance, client, err := sshconn.Forward(opening, f.conn, opening.ExtraData())
	if err != nil {
		f.access.CloseChannel(asked, access.Outcome{Err: err})
		return
	}
	f.relay(asked, client, instance)
}

func (f *forwarder) relay(asked access.Forward, client, instance sshconn.Channel) {
	metered := sshconn.NewMetered(client.Channel, f.bytes)
	client.Channel = metered
	sshconn.Bridge(client, instance)
	f.access.CloseChannel(asked, outcomeOf(metered, nil))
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
	if upstream != nil && sshconn.IsKeepAlive(message) {
		// The answer waits for the instance's, so that the client also notices one that has frozen.
		_, _, _ = upstream.Client.SendRequest("keepalive@openssh.com", message.WantReply, nil)
	}
	return false, nil
}

func (f *forwarder) handleRemote(message *ssh.Request, kind standingForward) (ok bool, reply []byte) {
	listener, ok := listenerOf(message)
	asked := access.Forward{Channel: access.Channel{Kind: message.Type}, Address: &listener}
	if !ok || !f.wantsLogin() || !f.access.CouldForward(f.route.OSUser, kind.needs) {
		f.refuse(kind, asked)
		return false, nil
	}
	if !strings.HasPrefix(message.Type, "cancel-") && f.access.DenyIfExpired(asked) != nil {
		return false, nil
	}
	upstream, err := f.login.get()
	if err != nil {
		return false, nil
	}
	asked.Login = upstream
	if !f.allow(upstream, kind, asked) {
		return false, nil
	}

	ok, reply, err = upstream.Client.SendRequest(message.Type, true, message.Payload)
	if !ok {
		_ = f.access.Fail(asked, "no remote forwarding", cmp.Or(err, errInstanceRefused))
		return false, nil
	}
	var bound boundPortPayload
	if listener.Port == 0 && ssh.Unmarshal(reply, &bound) == nil {
		listener.Port = int(bound.Port)
	}
	// The event can wait for the answer, because nothing passes through a listener without an event of its own.
	return f.access.OpenChannel(asked) == nil, reply
}
