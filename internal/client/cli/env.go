// Package cli finds and dials a command's machines, under the user's settings and across the accounts that are set up.
package cli

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/signin"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/reaper"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// Env is the user's settings, and the parts that are made from them. It is fixed once made.
type Env struct {
	Options settings.Options
	Out     report.Output
	State   statedir.Dir
	Logger  *zap.Logger

	Accounts  awsconfig.Accounts
	Resolver  resolve.Resolver
	Transport ssm.Transport
	Pins      login.Pins

	quiet     func() *Env
	announced sync.Map // the ids that the user has been told are in another account or region
}

// Credentials say how a process may get AWS credentials.
type Credentials struct {
	// AskMFA gets a code from the user. If it is nil, nobody can be asked.
	AskMFA func(ctx context.Context, serial string) (string, error)
	// OfferSignIn lets the user renew an SSO login. If it is nil, nobody can be asked.
	OfferSignIn func(context.Context, *ssologin.ExpiredError) error
	// SessionID is an SSM session that another program has started. A role is then assumed
	// as that session's owner.
	SessionID string
	// Reuse takes over the credentials that another process has just got for the same ssh, so that
	// nobody is asked twice.
	Reuse bool
	// Unattended also keeps a credential_process from the terminal.
	Unattended bool
}

// Interactive lets a command ask the user questions.
func Interactive() Credentials { return Credentials{AskMFA: signin.AskMFA, OfferSignIn: signin.Offer} }

// New returns the Env of an interactive command. It reads no file.
func New(out report.Output, options settings.Options) *Env {
	return NewWith(Interactive(), out, options)
}

// NewWith is New with other rules for credentials.
func NewWith(credentials Credentials, out report.Output, options settings.Options) *Env {
	env := &Env{Options: options, Out: out, State: statedir.Default(), Logger: out.Logger(options.Verbosity)}
	env.quiet = sync.OnceValue(func() *Env {
		quiet := Credentials{SessionID: credentials.SessionID, Reuse: credentials.Reuse, Unattended: true}
		return NewWith(quiet, out, options)
	})
	var detachHelper func(*exec.Cmd)
	if credentials.Unattended {
		detachHelper = process.DetachFromTerminal
	}
	var loginNotice sync.Once
	env.Accounts = awsconfig.NewAccounts(awsconfig.Options{
		PostQuantum:      options.PostQuantum,
		State:            env.State,
		SessionName:      awsconfig.OwnerOf(credentials.SessionID),
		ReuseCredentials: credentials.Reuse,
		DetachHelper:     detachHelper,
		AskMFA:           credentials.AskMFA,
		OfferSignIn:      credentials.OfferSignIn,
		OnLoginNeeded: func(err *hint.Error) {
			// A resume goes on trying, so the session survives if the user acts in time.
			loginNotice.Do(func() {
				out.Warn(fmt.Errorf("cannot renew the AWS credentials (profile %s): %w", profileName(options.Scope()), err))
			})
		},
	})
	env.Resolver = resolve.New(env.Accounts)
	env.Transport = ssm.Transport{
		Configs: env.Accounts,
		Settings: ssm.Settings{
			Document:         options.Document,
			Reason:           options.Reason,
			Wait:             options.Wait,
			Start:            options.Start,
			MessagesEndpoint: options.MessagesEndpoint,
			ResumeTimeout:    options.ResumeTimeout,
			FrameSize:        options.FrameSize,
			Logger:           env.Logger,
		},
		State:       env.State,
		ShowWaiting: showWaiting,
		Pacers:      ssm.SharedPacers(env.State),
	}
	env.Pins = login.Pins{Dir: env.State, Config: env.AWS}
	return env
}

// Quiet returns an Env with the same settings that asks the user nothing.
func (e *Env) Quiet() *Env { return e.quiet() }

// AWS returns a scope's configuration, having got its credentials. That must come before
// any timeout starts, since a person may have to type a code.
func (e *Env) AWS(ctx context.Context, scope target.Scope) (aws.Config, error) {
	config, err := e.Accounts.Config(ctx, scope)
	if err != nil {
		return config, err
	}
	_, err = config.Credentials.Retrieve(ctx)
	return config, err
}

// Access returns what makes logins. Logins through one Access share their key pushes.
func (e *Env) Access() *login.Access {
	return &login.Access{
		Transport: e.Options.Way(e.Transport),
		Pusher: login.AWSPusher{
			Way:      e.Options.KeyDelivery,
			Config:   e.Accounts.Config,
			Describe: e.Resolver.Describe,
		},
		HostKeys:     e.Pins.Check,
		Shared:       e.State,
		MayBeBooting: e.Options.Start || e.Options.Wait > 0,
	}
}

// Endpoint returns the Instance Connect Endpoint transport, whichever transport is chosen.
func (e *Env) Endpoint() endpoint.Transport { return settings.EndpointLike(e.Transport) }

// OwnLogin returns a request to log in with a new key, which exists only in memory.
func (e *Env) OwnLogin(to target.Target, port int, user string) (login.Request, error) {
	if e.Options.KeyDelivery == keys.NoDelivery {
		return login.Request{}, &hint.Error{
			Problem: "this command logs in with a key of its own, which --key-delivery none cannot deliver",
			Hint:    "Choose another --key-delivery, or use ssh or scp with your own key.",
		}
	}
	signer, err := keys.NewSigner(e.Options.KeyType)
	return login.Request{To: to, Port: port, User: user, Signer: signer}, err
}

func showWaiting(to target.Target) (show func(string), erase func()) {
	var status term.Status
	return func(text string) { status.Show("ssm-proxy: " + to.ID + ": " + text) }, status.Clear
}

// EndSessions must be called before an exit. It waits for the sessions that an outage kept from being terminated.
func EndSessions(out report.Output) {
	if err := SessionsLeftOpen(); err != nil {
		out.Warn(err)
	}
}

// SessionsLeftOpen waits as EndSessions does, and names those that it could not end.
func SessionsLeftOpen() error {
	left := reaper.Default.Wait()
	if len(left) == 0 {
		return nil
	}
	var ids []string
	for _, session := range left {
		ids = append(ids, session.ID)
	}
	return &hint.Error{
		Problem: fmt.Sprintf("cannot end session %s: %s", strings.Join(ids, ", "), report.Explain(left[0].Err).Problem),
		Hint:    "Run `aws ssm terminate-session --session-id ID`, or leave that to the account's idle timeout.",
	}
}
