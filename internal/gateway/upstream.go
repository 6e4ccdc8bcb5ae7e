package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// An upstream is a client's own login to its instance. It is never shared with another client,
// because that would share agent sockets, forwards, failures and the session's speed.
type upstream struct {
	loginTarget
	conn    *login.Client
	request *loginRequest
	banner  *banner
}

// loss returns why the connection to the instance has ended, or nil if the instance still answers.
func (u *upstream) loss() error {
	if ping(u.conn) == nil {
		return nil
	}
	cause := u.conn.Wait()
	if errors.Is(cause, io.EOF) {
		return errInstanceHungUp
	}
	return fmt.Errorf("lost the instance: %s", awsapi.Explain(cause).Problem)
}

var errInstanceHungUp = errors.New("lost the instance: it closed the connection, as it does when it stops or reboots")

// A loginTarget is who logs in where. It has all that the rules need to judge a login again.
type loginTarget struct {
	identity policy.Identity
	osUser   string
	instance policy.Target
	port     int
}

func (t loginTarget) rules(cfg *config.Config) policy.Rules {
	return cfg.LoginRules(t.identity, t.osUser).For(t.instance)
}

func (t loginTarget) allowed(cfg *config.Config) bool {
	return len(t.rules(cfg).WithSSHPort(t.port)) > 0
}

// terms takes forwarding only from the rules for this port, because another port may be
// another server. Any rule for the instance can demand a recording.
func (t loginTarget) terms(cfg *config.Config) policy.Terms {
	rules := t.rules(cfg)
	return policy.Terms{
		Record:   rules.Terms(t.identity).Record,
		Forwards: rules.WithSSHPort(t.port).Terms(t.identity).Forwards,
	}
}

// upstreamLogin logs in to the route's instance, once, and only when something needs it.
type upstreamLogin struct {
	client     *client
	life       *lifetime
	config     currentConfig
	auditor    *auditor
	claims     *claims
	authorizer *authorizer
	pins       *pins.Pins
	// onChannel is called for each channel that the instance opens. It must not block.
	onChannel func(*upstream, ssh.NewChannel)

	// route is set before get is called, and only once.
	route atomic.Pointer[policy.Route]

	// The first caller of get sets upstream and err, and then closes done.
	started  atomic.Bool
	done     chan struct{}
	upstream *upstream
	err      error

	// lost is set once an established login has ended by itself.
	lost atomic.Pointer[error]
}

// choose sets where the login leads. It reports false if that is already somewhere else.
func (l *upstreamLogin) choose(route policy.Route) bool {
	l.route.CompareAndSwap(nil, &route)
	return *l.route.Load() == route
}

// get returns the same result to every caller.
func (l *upstreamLogin) get() (*upstream, error) {
	if l.started.Swap(true) {
		<-l.done
		return l.upstream, l.err
	}
	defer close(l.done)
	l.upstream, l.err = l.logIn()
	if l.err != nil {
		// There is no second attempt, so a client that stayed connected could never succeed.
		time.AfterFunc(failedLoginGrace, func() { l.life.end(l.err) })
	}
	return l.upstream, l.err
}

// startUnasked logs in for a client that has opened nothing, as with ssh -N.
func (l *upstreamLogin) startUnasked() {
	select {
	case <-l.life.ctx.Done():
	case <-time.After(unaskedLoginDelay):
		_, _ = l.get()
	}
}

// failure returns why the login failed or was lost, or nil if neither has happened.
func (l *upstreamLogin) failure() error {
	if lost := l.lost.Load(); lost != nil {
		return *lost
	}
	if !isClosed(l.done) {
		return nil
	}
	return l.err
}

// checkLoss returns why the instance was lost, if it was, and keeps that for the audit log.
func (l *upstreamLogin) checkLoss(upstream *upstream) error {
	err := upstream.loss()
	if err != nil {
		l.lost.Store(&err)
	}
	return err
}

// established returns the login if it has succeeded, and never starts one.
func (l *upstreamLogin) established() *upstream {
	if !isClosed(l.done) {
		return nil
	}
	return l.upstream
}

func (l *upstreamLogin) logIn() (*upstream, error) {
	ctx, cancel := context.WithTimeout(l.life.ctx, openTimeout)
	defer cancel()
	cfg := l.config()
	identity := l.client.identity
	route := *l.route.Load()
	asked := &loginRequest{name: route.Target, osUser: route.OSUser}

	as := ""
	if route.OSUser != "" {
		as = fmt.Sprintf(" as %.100q", route.OSUser)
	}
	refusal := fmt.Sprintf("%s may not log in%s to %.100q, or it is not exactly one instance",
		identity.User, as, asked.name)
	matches, err := l.authorizer.find(ctx, asked, asked.name, cfg.LoginRules(identity, route.OSUser), refusal)
	if err != nil {
		return nil, err
	}
	var established *upstream
	err = l.authorizer.tryEach(ctx, asked, matches, func(allowed match) (err error) {
		osUsers := allowed.rules.OSUsers()
		if route.OSUser == "" && len(osUsers) > 1 {
			return l.auditor.deny(asked, "name the account, as in ACCOUNT+INSTANCE; it may be "+strings.Join(osUsers, " or "))
		}
		asked.osUser = cmp.Or(route.OSUser, osUsers[0])
		established, err = l.logInTo(ctx, cfg, asked, allowed)
		return err
	})
	return established, err
}

func (l *upstreamLogin) logInTo(
	ctx context.Context, cfg *config.Config, asked *loginRequest, allowed match,
) (*upstream, error) {
	identity := l.client.identity
	rule := chooseLoginRule(allowed.rules)
	to := loginTarget{identity: identity, osUser: asked.osUser, instance: allowed.instance, port: int(rule.SSHPort)}
	release := l.claims.hold(to.allowed)
	asked.grant = l.authorizer.grant(allowed, rule)

	signer, err := keys.NewSigner(keys.Type(cfg.KeyType))
	if err != nil {
		return nil, l.auditor.fail(asked, "cannot make a key", err)
	}
	asked.port = to.port
	asked.key = signer.PublicKey()

	hostKeys := unlessRevoked(checkInstanceKey(cfg, asked.grant, to.port, l.pins), l.config, l.claims)
	access := asked.grant.access()
	access.HostKeys = func(target.Target, int) login.HostKeyCheck { return hostKeys }
	banner := new(banner)
	conn, err := asked.grant.logIn(ctx, access, login.Request{
		To: asked.grant.to, Port: to.port, User: to.osUser, Signer: signer,
		Version: sshVersion, OnBanner: banner.add,
	})
	if err != nil {
		release()
		return nil, l.authorizer.failToReach(asked, "cannot log in to the instance", err)
	}

	upstream := &upstream{loginTarget: to, conn: conn, request: asked, banner: banner}
	go ssh.DiscardRequests(conn.Requests)
	l.life.workers.Go(func() { l.serve(upstream) })
	l.life.workers.Go(func() { l.closeAtEnd(conn) })
	l.life.workers.Go(func() { passHiddenKeepAlives(l.life.ctx, l.client.socket, upstream) })
	return upstream, nil
}

// chooseLoginRule picks the rule that gives the port and the scope. Rules have no order, so
// where they disagree, the choice must not depend on their places in the file.
func chooseLoginRule(rules policy.Rules) *policy.Rule {
	return slices.MinFunc(rules, func(a, b *policy.Rule) int {
		return cmp.Or(cmp.Compare(a.SSHPort, b.SSHPort), cmp.Compare(a.Name, b.Name))
	})
}

// serve takes the instance's channels, and ends the client's connection if the instance is lost.
func (l *upstreamLogin) serve(upstream *upstream) {
	for opening := range upstream.conn.Channels {
		l.onChannel(upstream, opening)
	}
	cause := l.checkLoss(upstream)
	select {
	case <-l.life.ctx.Done():
	case <-time.After(lostInstanceGrace):
		l.life.end(cause)
	}
}

func (l *upstreamLogin) closeAtEnd(conn *login.Client) {
	<-l.life.ctx.Done()
	_ = conn.Tunnel.SetWriteDeadline(time.Now().Add(lastWriteTimeout))
	_ = conn.Close()
}
