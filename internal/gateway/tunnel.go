package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// tunnels opens the channels of a connection that is not a login. It has no state of its
// own: each tunnel belongs to the goroutine of its channel.
type tunnels struct {
	client     *client
	life       *lifetime
	config     currentConfig
	auditor    *auditor
	claims     *claims
	authorizer *authorizer
	slots      *channelSlots
	metrics    *metrics
}

// open runs a tunnel to its end. It returns an error only if it has not answered the opening.
func (t *tunnels) open(opening ssh.NewChannel, channel sshRequest) error {
	to, ok := destinationOf(opening)
	asked := &tunnelRequest{sshRequest: channel, to: to}
	if !ok {
		return t.auditor.deny(asked, noDestination)
	}
	ctx, cancel := context.WithTimeout(t.life.ctx, openTimeout)
	defer cancel()
	rules := t.config().RemoteHostRules(t.client.identity, to.host, to.port)
	if len(rules) > 0 {
		return t.openToRemoteHost(ctx, opening, asked, rules)
	}
	return t.openToInstance(ctx, opening, asked)
}

func (t *tunnels) openToInstance(ctx context.Context, opening ssh.NewChannel, asked *tunnelRequest) error {
	identity := t.client.identity
	port := asked.to.port
	refusal := fmt.Sprintf("%s may not tunnel to port %d of %.100q, or it is not exactly one instance",
		identity.User, port, asked.to.host)
	matches, err := t.authorizer.find(ctx, asked, asked.to.host, t.config().PortRules(identity, port), refusal)
	if err != nil {
		return err
	}
	return t.authorizer.tryEach(ctx, asked, matches, func(allowed match) error {
		return t.openToMatch(ctx, opening, asked, allowed)
	})
}

func (t *tunnels) openToMatch(ctx context.Context, opening ssh.NewChannel, asked *tunnelRequest, allowed match) error {
	identity := t.client.identity
	port := asked.to.port
	asked.push = nil
	osUser, rule, err := allowed.rules.PushFor(port, t.client.route.OSUser)
	if err != nil {
		return t.auditor.deny(asked, err.Error())
	}
	if osUser != "" && canPush(identity.Key) {
		asked.push = &keyPush{osUser: osUser, key: identity.Key}
	}
	release := t.claims.hold(mayTunnel(identity, allowed.instance, port, asked.push))
	defer release()

	asked.grant = t.authorizer.grant(allowed, rule)
	stream, err := t.dial(ctx, asked)
	if err != nil {
		return err
	}
	defer stream.Abort()
	return t.carry(opening, asked, func(ctx context.Context, channel tunnelChannel) error {
		return t.relayStream(ctx, channel, stream)
	})
}

// canPush is false for a certificate, because pushing the key inside it would shed its limits.
func canPush(key ssh.PublicKey) bool {
	return key.Type() == ssh.KeyAlgoED25519 || key.Type() == ssh.KeyAlgoRSA
}

// mayTunnel is the claim of a tunnel to an instance, and of its push if there is one.
func mayTunnel(identity policy.Identity, instance policy.Target, port int, push *keyPush) claim {
	return func(cfg *config.Config) bool {
		rules := cfg.PortRules(identity, port).For(instance)
		if len(rules) == 0 {
			return false
		}
		if push == nil {
			return true
		}
		osUser, _, err := rules.PushFor(port, push.osUser)
		return err == nil && osUser == push.osUser
	}
}

// dial opens the session and pushes any key. If only the push fails, the tunnel goes ahead
// without it, since the user may have another way in.
func (t *tunnels) dial(ctx context.Context, asked *tunnelRequest) (transport.Stream, error) {
	wanted := login.Request{To: asked.grant.to, Port: asked.to.port, KeyMayPrompt: true}
	// The key is pushed again if the client is slow to log in, so this may be called during the relay.
	wanted.OnPushFailed = func(err error) { _ = t.auditor.fail(asked, "no key was pushed", err) }
	if asked.push != nil {
		wanted.User = asked.push.osUser
		wanted.Key = asked.push.key
	}
	tunnel, err := inTurn(ctx, asked.grant, func(ctx context.Context) (*login.Tunnel, error) {
		return asked.grant.access().Tunnel(ctx, wanted)
	})
	if err != nil {
		return nil, t.authorizer.failToReach(asked, "cannot reach the instance", err)
	}
	if tunnel.AwaitKey(ctx) != nil {
		asked.push = nil
	}
	return tunnel, nil
}

// relayStream relays a plain session, and delivers what the client sent before it returns.
func (t *tunnels) relayStream(ctx context.Context, channel tunnelChannel, stream transport.Stream) error {
	stop := context.AfterFunc(t.life.ctx, func() { _ = stream.SetWriteDeadline(time.Now().Add(lastWriteTimeout)) })
	defer stop()
	copying := relay.Start(relay.Conn(channel), relay.Conn(stream))
	err := copying.Wait(ctx, relay.ReplyLimit{Wait: t.replyWait(), Sync: stream.Sync})
	if err == nil {
		// Only a reply that is whole gets an end of input before the channel is closed.
		_ = channel.CloseWrite()
		return nil
	}
	if ctx.Err() != nil {
		// Close delivers the rest of the upload, for as long as that makes progress.
		return stream.Close()
	}
	return err
}

func (t *tunnels) openToRemoteHost(
	ctx context.Context, opening ssh.NewChannel, asked *tunnelRequest, rules policy.Rules,
) error {
	matches, err := t.authorizer.findAny(ctx, asked, rules)
	if err != nil {
		return err
	}
	return t.authorizer.tryEach(ctx, asked, matches, func(allowed match) error {
		return t.openThrough(ctx, opening, asked, allowed)
	})
}

func (t *tunnels) openThrough(ctx context.Context, opening ssh.NewChannel, asked *tunnelRequest, allowed match) error {
	to := ssm.Forwarding{Host: strings.ToLower(asked.to.host), Port: asked.to.port, ReplyWait: t.replyWait()}
	to.Single = true
	release := t.claims.hold(func(cfg *config.Config) bool {
		return len(cfg.RemoteHostRules(t.client.identity, to.Host, to.Port).For(allowed.instance)) > 0
	})
	defer release()

	asked.remoteHost = to.Host
	asked.grant = t.authorizer.grant(allowed, allowed.rules[0])
	tunnel, err := inTurn(ctx, asked.grant, func(ctx context.Context) (*forward.Tunnel, error) {
		return asked.grant.forward(ctx, to)
	})
	if err != nil {
		return t.authorizer.failToReach(asked, "cannot reach the instance", err)
	}
	defer func() { _ = tunnel.Close() }()
	return t.carry(opening, asked, func(ctx context.Context, channel tunnelChannel) error {
		return t.relayForwarded(ctx, channel, tunnel)
	})
}

func (t *tunnels) relayForwarded(ctx context.Context, channel tunnelChannel, tunnel *forward.Tunnel) error {
	// Only closing the tunnel frees a connection that is stuck in a write.
	stop := context.AfterFunc(t.life.ctx, func() { time.AfterFunc(lastWriteTimeout, func() { _ = tunnel.Close() }) })
	defer stop()
	return tunnel.Carry(ctx, channel)
}

func (t *tunnels) replyWait() time.Duration {
	return cmp.Or(time.Duration(t.config().ReplyWait), relay.DefaultReplyWait)
}

var (
	errUploadCut        = errors.New("the client closed the tunnel before all that it sent was delivered")
	errOnlyTunnelFailed = errors.New("its only tunnel failed")
)

// carry accepts and audits a tunnel's channel, and has run relay it. The context of run ends
// once the client has closed the channel and its input has been read.
func (t *tunnels) carry(
	opening ssh.NewChannel, asked *tunnelRequest, run func(context.Context, tunnelChannel) error,
) error {
	if err := t.auditor.openChannel(asked); err != nil {
		return err
	}
	accepted, messages, err := opening.Accept()
	if err != nil {
		t.auditor.closeChannel(asked, outcome{err: err})
		return nil
	}
	go discard(accepted.Stderr())
	channel := newMeteredChannel(accepted, t.metrics)
	ctx, cancel := context.WithCancel(t.life.ctx)
	defer cancel()
	var uploadCut atomic.Bool
	go func() {
		ssh.DiscardRequests(messages)
		uploadCut.Store(!channel.awaitEndOfInput(ctx))
		cancel()
	}()

	err = run(ctx, tunnelChannel{channel})
	if uploadCut.Load() {
		err = errUploadCut
	}
	t.auditor.closeChannel(asked, outcome{usage: channel.usage(), err: err})
	// SSH has no reset, and ssh -W exits 0 however its channel closes. Losing its
	// connection is the one failure that it reports.
	failedWhileOpen := err != nil && ctx.Err() == nil
	if failedWhileOpen && isStdioForward(opening) && t.slots.onlyOneRequested() {
		t.life.end(errOnlyTunnelFailed)
		return nil
	}
	_ = accepted.Close()
	return nil
}

// tunnelChannel is the client's side of a tunnel's relay.
type tunnelChannel struct{ *meteredChannel }

// Write hides failures. A write fails only once the client has closed the channel, and
// that must not stop the relay while the client's upload is still under way.
func (t tunnelChannel) Write(p []byte) (int, error) {
	_, _ = t.meteredChannel.Write(p)
	return len(p), nil
}

// Close does nothing, because carry may have to end the whole connection instead.
func (tunnelChannel) Close() error { return nil }
