package sshd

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

const (
	// minSignInTime is how long an attempt holds its slot, so that the caps on slots also cap the rate.
	minSignInTime = 10 * time.Second
	// signInTimeout outlasts the wait for a code. It ends only a client that has stopped reading.
	signInTimeout = 12 * time.Minute
	// saveSignInTimeout allows for a few conditional writes, with the SDK's retries.
	saveSignInTimeout = 30 * time.Second
)

// A signInConn has proved a key, and wants it signed in. It never becomes an [access.Connection], and so has no
// way to a rule or to AWS.
type signInConn struct {
	server       *Server
	socket       net.Conn // still has the handshake's deadline
	conn         *ssh.ServerConn
	connectionID string
	key          ssh.PublicKey
	// releaseHandshake is called once the connection counts as a sign-in instead.
	releaseHandshake func()

	// person is set once the provider's token is verified.
	person   policy.SignIn
	callback *callback
	hasSlot  bool
}

const (
	errTooManySignIns = auth.Refusal("too many sign-ins are waiting; try again shortly")
	errInterrupted    = auth.Refusal("the sign-in was interrupted")
)

func (c *signInConn) serve(ctx context.Context, channels <-chan ssh.NewChannel, requests <-chan *ssh.Request) {
	defer func() { _ = c.conn.Close() }()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go ssh.DiscardRequests(requests)
	c.callback = newCallback(ctx)
	screen, ok := openSignInScreen(channels, c.callback.accept, func() { cancel(errInterrupted) })
	if !ok {
		return
	}
	err := c.signIn(ctx, screen)
	if err != nil && ctx.Err() != nil {
		err = auth.Refusal(context.Cause(ctx).Error())
	}
	_ = c.socket.SetDeadline(time.Now().Add(failedLoginGrace))
	err = c.report(err)
	c.callback.finish(c.person.User, err)
	screen.finish(err)
	// To close first could cost the client the last lines.
	_ = c.conn.Wait()
}

func (c *signInConn) signIn(ctx context.Context, screen signInScreen) error {
	s := c.server
	settings := s.Access.Config().SSO
	var token string
	if screen.isForJob() {
		var err error
		if token, err = screen.readToken(); err != nil {
			return err
		}
	} else if settings == nil {
		return auth.Refusal("this gateway has no provider for people; a job runs: " + s.Access.Config().SignInCommand(true))
	}
	release, ok := s.Access.Limits.TakeSignIn(sourceOf(c.conn.RemoteAddr()))
	if !ok {
		return errTooManySignIns
	}
	c.hasSlot = true
	// A failed attempt keeps its slot for a while even after the client has left, which bounds the calls to the provider.
	freeAt := time.Now().Add(minSignInTime)
	defer func() {
		if c.person.User != "" {
			release()
			return
		}
		time.AfterFunc(time.Until(freeAt), release)
	}()
	c.releaseHandshake()
	_ = c.socket.SetDeadline(time.Now().Add(signInTimeout))
	s.Access.Metrics.PendingSignIns.Inc()
	defer s.Access.Metrics.PendingSignIns.Dec()

	if screen.isForJob() {
		return c.signInJob(ctx, screen, token)
	}
	return c.signInPerson(ctx, screen, settings)
}

func (c *signInConn) signInPerson(ctx context.Context, screen signInScreen, settings *policy.SSO) error {
	flow, err := auth.Begin(ctx, settings, c.server.ProviderTransport)
	if err != nil {
		return err
	}
	c.callback.flow.Store(flow)
	c.mentionEarlierSignIn(screen)
	screen.say("To sign in the key " + ssh.FingerprintSHA256(c.key) + ", open")
	screen.say("    " + flow.Address)
	if settings.Flow == policy.Device {
		screen.say("and enter the code " + flow.Code)
		screen.say("Never enter a code that someone else sends you: it would sign their key in as you.")
	} else {
		// ssh tells a server of -L only when it is used.
		screen.say("The answer comes back through ssh's -L. If you gave none, press Ctrl-C and run:")
		screen.say("    " + c.server.Access.Config().SignInCommand(false))
		screen.say("If the provider shows an error, " + flow.WhatToRegister() + ".")
	}
	if c.person, err = flow.Wait(ctx); err != nil {
		return err
	}
	return c.save(ctx, screen)
}

func (c *signInConn) signInJob(ctx context.Context, screen signInScreen, token string) error {
	s := c.server
	job, err := auth.VerifyJob(ctx, &s.Access.Config().Policy, token, s.ProviderTransport)
	c.person.Subject, c.person.Claims = job.Subject, job.Claims
	if err == nil {
		err = job.Spend(ctx, s.Records.Shared, s.Access.Limits.AllowJob)
	}
	if err != nil {
		return err
	}
	c.person = job.SignIn
	return c.save(ctx, screen)
}

func (c *signInConn) mentionEarlierSignIn(screen signInScreen) {
	config := c.server.Access.Config()
	earlier, err := c.server.Access.SignIns.Find(c.key)
	ends := config.SignInEnds(earlier)
	if err == nil && time.Now().Before(ends) {
		screen.say(fmt.Sprintf("This key is already signed in as %s until %s.", earlier.User, formatEnd(ends)))
		screen.say("Go on to renew that, or press Ctrl-C to keep it.")
	}
}

// save judges by the configuration as it is now, since minutes may have passed.
func (c *signInConn) save(ctx context.Context, screen signInScreen) error {
	s := c.server
	config := s.Access.Config()
	identity, err := config.IdentifySignedIn(c.key, c.person, time.Now())
	if err != nil {
		return auth.Refusal(err.Error())
	}
	if !config.MayDoAnything(identity) {
		return auth.Refusal("no rule lets " + identity.User + " reach anything, so the key is not signed in")
	}
	ends := config.SignInEnds(c.person)
	ctx, cancel := context.WithTimeout(ctx, saveSignInTimeout)
	defer cancel()
	announce := func() error {
		event := c.event(audit.SignIn)
		event.Expires = ends
		if err := s.Access.WriteAudit(event); err != nil || screen.isForJob() || config.SSO.Flow != policy.Device {
			return err
		}
		return auth.NoteNewKey(ctx, s.Records, identity, sourceOf(c.conn.RemoteAddr()))
	}
	if err := auth.SaveSignIn(ctx, s.Records, config, c.key, c.person, announce); err != nil {
		return fmt.Errorf("cannot store the sign-in: %w", err)
	}
	s.Access.SignIns.Forget()
	screen.say(fmt.Sprintf("Signed in as %s until %s. You may:", identity.User, formatEnd(ends)))
	for _, grant := range config.Describe(identity) {
		screen.say("  - " + grant)
	}
	return nil
}

func formatEnd(at time.Time) string { return at.UTC().Format("2006-01-02 15:04 MST") }

func (c *signInConn) event(kind audit.Kind) audit.Event {
	return audit.Event{
		Kind:       kind,
		Connection: c.connectionID,
		Source:     c.conn.RemoteAddr().String(),
		Key:        ssh.FingerprintSHA256(c.key),
		Route:      c.conn.User(),
		Type:       "signin",
		User:       c.person.User,
		Subject:    c.person.Subject,
		Groups:     c.person.Groups,
		Claims:     c.person.Claims,
	}
}

// report counts and audits the outcome, and returns the error that the client may see.
func (c *signInConn) report(err error) error {
	s := c.server
	results := s.Access.Metrics.SignIns
	if err == nil {
		results.WithLabelValues("ok").Inc()
		return nil
	}
	if refusal, ok := errors.AsType[auth.Refusal](err); ok {
		results.WithLabelValues("refused").Inc()
		// Other refusals are bounded by the slots for sign-ins.
		if c.hasSlot || s.Access.Limits.AllowAnonymousDenial() {
			event := c.event(audit.Denial)
			event.Reason = refusal.Error()
			if mismatch, ok := errors.AsType[auth.Mismatch](err); ok {
				event.Reason += ": " + mismatch.Detail
			}
			_ = s.Access.WriteAudit(event)
		}
		return refusal
	}
	results.WithLabelValues("failed").Inc()
	s.Logger.Warn("a sign-in failed", zap.String("connection", c.connectionID), zap.String("error", clip(err.Error())))
	event := c.event(audit.Failure)
	event.Reason = err.Error()
	_ = s.Access.WriteAudit(event)
	// The cause may name the gateway's files or its bucket, which an unauthenticated client may not learn.
	part := "at the provider"
	if c.person.User != "" {
		part = "at the gateway"
	}
	return fmt.Errorf("the sign-in failed %s (the audit log has this as connection %s)", part, c.connectionID)
}

// clip keeps a provider's error page from filling the log.
func clip(text string) string { return fmt.Sprintf("%.500s", text) }
