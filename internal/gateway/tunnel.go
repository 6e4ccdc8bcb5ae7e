package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/halfclose"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/sshclient"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// tcpOpening is the payload of direct-tcpip and forwarded-tcpip (RFC 4254, section 7).
type tcpOpening struct {
	Host       string
	Port       uint32
	OriginHost string
	OriginPort uint32
}

func (c *connection) parseOpening(opening ssh.NewChannel, event audit.Event) (host string, port int, err error) {
	var to tcpOpening
	if ssh.Unmarshal(opening.ExtraData(), &to) != nil || to.Port == 0 || to.Port > 65535 {
		return "", 0, c.deny(event, "the channel names no host and port", "")
	}
	return to.Host, int(to.Port), nil
}

// tunnel connects a channel to a port. It returns an error only before accepting it.
func (c *connection) tunnel(opening ssh.NewChannel, event audit.Event) (err error) {
	event.Mode = "tunnel"
	if event.Target, event.Port, err = c.parseOpening(opening, event); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.life, openTimeout)
	defer cancel()
	if rules := c.config().RemoteHostRules(c.identity, event.Target, event.Port); len(rules) > 0 {
		return c.tunnelBehind(ctx, opening, rules, event)
	}

	port := event.Port
	target, rules, err := c.authorize(ctx, c.config().PortRules(c.identity, port), event,
		fmt.Sprintf("%s may not tunnel to port %d of %.100q, or it is not exactly one instance", c.identity.User, port, event.Target))
	if err != nil {
		return err
	}
	account, rule, err := rules.PushFor(port, c.route.Account)
	if err != nil {
		return c.deny(event, err.Error(), "")
	}
	// Never the key inside a certificate, which would shed the certificate's limits.
	if keyType := c.identity.Key.Type(); keyType != ssh.KeyAlgoED25519 && keyType != ssh.KeyAlgoRSA {
		account = ""
	}
	defer c.hold(func(config *policy.Config) bool {
		rules := config.PortRules(c.identity, port).For(target)
		if len(rules) == 0 || account == "" {
			return len(rules) > 0
		}
		now, _, _ := rules.PushFor(port, account)
		return now == account
	})()

	way := c.passage(target, rules, rule.Scope, &event)
	push := func(context.Context) error { return nil }
	if account != "" {
		event.OSUser, event.InstanceKey = account, event.Key
		push = (&login.Push{Pusher: way.pusher, InstanceID: target.ID, User: account, Key: c.identity.Key}).Ensure
	}
	var pushing errgroup.Group
	pushing.Go(func() error { return push(ctx) })
	conn, err := c.timed(&event, func() (*proxy.Conn, error) { return way.Dial(ctx, target.ID, port) })
	if err != nil {
		cancel()
		_ = pushing.Wait()
		return c.fail(event, "cannot reach the instance", err)
	}
	defer sshclient.Drop(conn)
	if err := pushing.Wait(); err != nil {
		_ = c.fail(event, "no key was pushed", err) // the user may have another way in
		event.OSUser, event.InstanceKey, push = "", "", func(context.Context) error { return nil }
	}

	return c.carry(opening, event, func(ctx context.Context, channel *metered) error {
		// The user may sit at a prompt about the host key for longer than a push lasts.
		gate := &login.Gate{To: conn, Prepare: func() { _ = push(ctx) }, OnLogin: func() {}, ExtraWrites: login.OwnKeyWrites}
		defer context.AfterFunc(c.life, func() { _ = conn.SetWriteDeadline(time.Now().Add(partingTime / 4)) })()
		return splice(ctx, channel, conn, gate)
	})
}

func (c *connection) tunnelBehind(ctx context.Context, opening ssh.NewChannel, rules policy.Rules, event audit.Event) error {
	host, port := strings.ToLower(event.Target), event.Port
	if err := c.awaitTurn(ctx, event); err != nil {
		return err
	}
	target, err := c.gateway.cloud.anyOf(ctx, rules)
	if err != nil {
		return c.fail(event, "cannot find an instance to go through", err)
	}
	defer c.hold(func(config *policy.Config) bool {
		return len(config.RemoteHostRules(c.identity, host, port).For(target)) > 0
	})()
	rules, event.Host = rules.For(target), host
	way := c.passage(target, rules, rules[0].Scope, &event)
	conn, err := c.timed(&event, func() (*proxy.Conn, error) { return way.DialForward(ctx, target.ID, host, port, nil) })
	var tunnel *forward.Tunnel
	if err == nil {
		tunnel, err = forward.NewTunnel(conn.Conn)
	}
	if err != nil {
		return c.fail(event, "cannot reach the instance", err)
	}
	defer func() { _ = tunnel.Close() }()
	return c.carry(opening, event, func(ctx context.Context, channel *metered) error { return tunnel.Carry(ctx, channel) })
}

// carry audits a tunnel around relay, whose context ends once the client has closed it.
func (c *connection) carry(opening ssh.NewChannel, event audit.Event, relay func(context.Context, *metered) error) error {
	if err := c.record(audit.Channel, event); err != nil {
		return err
	}
	accepted, requests, err := opening.Accept()
	channel := c.meter(accepted)
	if err == nil {
		ctx, cancel := context.WithCancel(c.life)
		var cutOff atomic.Bool
		go func() {
			ssh.DiscardRequests(requests)
			cutOff.Store(!channel.awaitInput(ctx))
			cancel()
		}()
		if err = relay(ctx, channel); cutOff.Load() {
			err = errors.New("the client closed the tunnel before all that it sent was delivered")
		} else if errors.Is(err, context.Canceled) {
			err = nil
		}
		cancel()
		_ = accepted.Close()
	}
	c.recordClose(event, channel, err)
	return nil
}

// splice relays a plain session, and delivers what the client sent before it returns.
func splice(ctx context.Context, channel *metered, conn *proxy.Conn, upload io.Writer) error {
	reply := &halfclose.Reply{To: channel}
	done := make(chan error, 2)
	go func() {
		// Writing fails once the client has closed, but its upload may still be under way.
		err := pump(writerFunc(func(p []byte) (int, error) {
			_, _ = reply.Write(p)
			return len(p), nil
		}), conn)
		_ = channel.CloseWrite()
		done <- err
	}()
	go func() {
		if pump(upload, channel) == nil && reply.Await(ctx, conn.Sync, forward.ReplyQuiet) == nil {
			done <- nil
		}
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return conn.Close() // which delivers the rest, while that makes progress
	}
}
