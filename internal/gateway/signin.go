package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// An applicant has proved a key, and wants it signed in. It is a stranger from first to last: it never
// becomes a connection, and so has no way to a rule or to AWS.
type applicant struct {
	gateway      *Gateway
	socket       net.Conn // still has the handshake's deadline
	conn         *ssh.ServerConn
	connectionID string
	key          ssh.PublicKey
	// leaveHandshakes gives up the applicant's place among the handshakes, once it has one among the sign-ins.
	leaveHandshakes func()

	// person is set once the provider's token is verified.
	person policy.SignIn
}

const (
	errTooManySignIns = auth.Refusal("too many sign-ins are waiting; try again shortly")
	errInterrupted    = auth.Refusal("the sign-in was interrupted")
)

func (a *applicant) serve(channels <-chan ssh.NewChannel, requests <-chan *ssh.Request) {
	defer func() { _ = a.conn.Close() }()
	ctx, cancel := context.WithCancelCause(a.gateway.life.ctx)
	defer cancel(nil)
	go ssh.DiscardRequests(requests)
	screen := openSignInScreen(channels, func() { cancel(errInterrupted) })
	if screen == nil {
		return
	}
	err := a.signIn(ctx, screen)
	if err != nil && ctx.Err() != nil {
		err = auth.Refusal(context.Cause(ctx).Error())
	}
	_ = a.socket.SetDeadline(time.Now().Add(failedLoginGrace))
	screen.finish(a.report(err))
	// To close first could cost the client the last lines.
	_ = a.conn.Wait()
}

func (a *applicant) signIn(ctx context.Context, screen *signInScreen) error {
	g := a.gateway
	settings := g.config.Load().SSO
	if settings == nil {
		return auth.Refusal("this gateway no longer has a provider")
	}
	release, ok := a.takePlace(settings)
	if !ok {
		return errTooManySignIns
	}
	// A stranger keeps the place for a while even after leaving, which bounds the calls to the provider.
	freeAt := time.Now().Add(minSignInTime)
	defer func() {
		if a.person.User != "" {
			release()
			return
		}
		time.AfterFunc(time.Until(freeAt), release)
	}()
	a.leaveHandshakes()
	_ = a.socket.SetDeadline(time.Now().Add(signInTimeout))
	g.metrics.signIns.pending.Inc()
	defer g.metrics.signIns.pending.Dec()

	flow, err := auth.Begin(ctx, settings, g.providerTransport)
	if err != nil {
		return err
	}
	a.mentionEarlierSignIn(screen)
	screen.say("To sign in the key " + ssh.FingerprintSHA256(a.key) + ", open")
	screen.say("    " + flow.Address)
	screen.say("and enter the code " + flow.Code)
	screen.say("Never enter a code that someone else sends you: it would sign their key in as you.")
	a.person, err = flow.Wait(ctx)
	if err != nil {
		return err
	}
	return a.objects(ctx, screen)
}

func (a *applicant) takePlace(settings *policy.SSO) (release func(), ok bool) {
	pending := &a.gateway.pendingSignIns
	releaseSource, ok := pending.take(sourceOf(a.conn.RemoteAddr()), settings.MaxPendingPerSource)
	if !ok {
		return nil, false
	}
	releaseTotal, ok := pending.take("", settings.MaxPending)
	if !ok {
		releaseSource()
		return nil, false
	}
	return func() {
		releaseSource()
		releaseTotal()
	}, true
}

func (a *applicant) mentionEarlierSignIn(screen *signInScreen) {
	config := a.gateway.config.Load()
	earlier, err := a.gateway.signIns.Find(a.key)
	ends := config.SignInEnds(earlier)
	if err == nil && time.Now().Before(ends) {
		screen.say(fmt.Sprintf("This key is already signed in as %s until %s.", earlier.User, formatEnd(ends)))
		screen.say("Go on to renew that, or press Ctrl-C to keep it.")
	}
}

// store judges by the configuration as it is now, since minutes may have passed.
func (a *applicant) objects(ctx context.Context, screen *signInScreen) error {
	g := a.gateway
	config := g.config.Load()
	identity, err := config.IdentifySignedIn(a.key, a.person, time.Now())
	if err != nil {
		return auth.Refusal(err.Error())
	}
	if !config.HasRules(identity) {
		return auth.Refusal("no rule lets " + identity.User + " reach anything, so the key is not signed in")
	}
	ends := config.SignInEnds(a.person)
	writeAudit := func() error {
		event := a.event(audit.SignIn)
		event.Expires = ends
		return g.auditLog.write(event)
	}
	ctx, cancel := context.WithTimeout(ctx, saveSignInTimeout)
	defer cancel()
	if err := auth.SaveSignIn(ctx, g.objects, config, a.key, a.person, writeAudit); err != nil {
		return fmt.Errorf("cannot store the sign-in: %w", err)
	}
	g.forgetSignIns(identity.User)
	screen.say(fmt.Sprintf("Signed in as %s until %s. You may:", identity.User, formatEnd(ends)))
	for _, grant := range config.Describe(identity) {
		screen.say("  - " + grant)
	}
	return nil
}

func formatEnd(at time.Time) string { return at.UTC().Format("2006-01-02 15:04 MST") }

func (a *applicant) event(kind audit.Kind) audit.Event {
	return audit.Event{
		Kind:       kind,
		Connection: a.connectionID,
		Source:     a.conn.RemoteAddr().String(),
		Key:        ssh.FingerprintSHA256(a.key),
		Route:      a.conn.User(),
		Type:       "signin",
		User:       a.person.User,
		Subject:    a.person.Subject,
		Groups:     a.person.Groups,
	}
}

// report counts and audits the outcome, and returns the error that the client may see.
func (a *applicant) report(err error) error {
	g := a.gateway
	results := g.metrics.signIns.results
	if err == nil {
		results.WithLabelValues("ok").Inc()
		return nil
	}
	if refusal, ok := errors.AsType[auth.Refusal](err); ok {
		results.WithLabelValues("refused").Inc()
		// Other refusals are bounded by the places for sign-ins.
		if refusal != errTooManySignIns || g.limits.strangerDenials.Allow() {
			event := a.event(audit.Denial)
			event.Reason = refusal.Error()
			_ = g.auditLog.write(event)
		}
		return refusal
	}
	results.WithLabelValues("failed").Inc()
	g.logger.Warn("a sign-in failed", zap.String("connection", a.connectionID), zap.String("error", clip(err.Error())))
	event := a.event(audit.Failure)
	event.Reason = err.Error()
	_ = g.auditLog.write(event)
	// The cause may name the gateway's files or its bucket, which are not a stranger's business.
	part := "at the provider"
	if a.person.User != "" {
		part = "at the gateway"
	}
	return fmt.Errorf("the sign-in failed %s (the audit log has this as connection %s)", part, a.connectionID)
}

// clip keeps a provider's error page from filling the log.
func clip(text string) string { return fmt.Sprintf("%.500s", text) }
