// Package cli has what all of ssm-proxy's commands share. Each command's work is a package below it.
package cli

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/ssologin"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// Env is the user's settings, and the parts that are made from them. It is fixed once made.
type Env struct {
	Options settings.Options
	State   statedir.Dir
	Logger  *zap.Logger

	Accounts  awsconfig.Accounts
	Resolver  resolve.Resolver
	Transport ssm.Transport
	Pins      login.Pins

	process Process
	quiet   func() *Env
	toldOf  *sync.Map // the ids that the user knows to be in another place
}

// Process is what bears on how a process may get its credentials.
type Process struct {
	// AskMFA gets a code from the user. If it is nil, nobody can be asked.
	AskMFA func(ctx context.Context, serial string) (string, error)
	// OfferSignIn lets the user renew an SSO login. If it is nil, nobody can be asked.
	OfferSignIn func(context.Context, *ssologin.ExpiredError) error
	// SessionID is an SSM session that another program has started. A role is then assumed
	// as that session's owner.
	SessionID string
	// Follower is for a process that serves the same ssh as a `connect`.
	Follower bool
	// Unattended also keeps a credential_process from the terminal.
	Unattended bool

	afterLookup bool
}

// New returns the Env of a command that may ask the user questions. It reads no file.
func New(options settings.Options) *Env {
	return NewFor(Process{AskMFA: AskMFA, OfferSignIn: OfferSignIn}, options)
}

// NewFor is New for any kind of process.
func NewFor(process Process, options settings.Options) *Env {
	env := &Env{Options: options, State: statedir.Default(), Logger: newLogger(options.Verbosity)}
	env.process = process
	env.toldOf = &sync.Map{}
	env.quiet = sync.OnceValue(func() *Env {
		return NewFor(Process{SessionID: process.SessionID, Follower: process.Follower, Unattended: true}, options)
	})
	var loginNotice sync.Once
	env.Accounts = awsconfig.NewAccounts(awsconfig.Options{
		PostQuantum: options.PostQuantum,
		State:       env.State,
		SessionName: awsconfig.OwnerOf(process.SessionID),
		Follower:    process.Follower || process.afterLookup,
		Unattended:  process.Unattended,
		AskMFA:      process.AskMFA,
		OfferSignIn: process.OfferSignIn,
		OnLoginNeeded: func(err *hint.Error) {
			// A resume goes on trying, so the session survives if the user acts in time.
			loginNotice.Do(func() {
				Warn(fmt.Errorf("cannot renew the AWS credentials (profile %s): %w", profileName(options.Scope()), err))
			})
		},
	})
	env.Resolver = resolve.New(env.Accounts)
	env.Transport = ssm.Transport{
		Configs: env.Accounts,
		Settings: ssm.Dialer{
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
	}
	env.Pins = login.Pins{Dir: env.State, Config: env.AWS}
	return env
}

// AfterLookup returns an Env that takes over the credentials which another process has just got
// for the same ssh, so that nobody is asked twice.
func (e *Env) AfterLookup() *Env {
	process := e.process
	process.afterLookup = true
	return NewFor(process, e.Options)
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

// Access returns a way to log in. Logins through one Access share their pushes.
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

// Endpoint returns the way through an Instance Connect Endpoint, whichever transport is chosen.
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

// AskMFA asks for a code on the terminal.
func AskMFA(ctx context.Context, serial string) (string, error) {
	tty, err := term.Open()
	if err != nil {
		return "", awsconfig.ErrNoTerminal
	}
	defer func() { _ = tty.Close() }()
	return tty.Ask(ctx, fmt.Sprintf("MFA code for %s: ", serial))
}

func showWaiting(to target.Target) (show func(string), erase func()) {
	var status term.Status
	return func(text string) { status.Show("ssm-proxy: " + to.ID + ": " + text) }, status.Clear
}

func newLogger(verbosity int) *zap.Logger {
	if verbosity <= 0 {
		return zap.NewNop()
	}
	level := zapcore.InfoLevel
	if verbosity > 1 {
		level = zapcore.DebugLevel
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey:          "time",
		NameKey:          "name",
		MessageKey:       "message",
		ConsoleSeparator: " ",
		LineEnding:       lineEnding(),
		EncodeTime:       zapcore.TimeEncoderOfLayout("15:04:05.000"),
		EncodeDuration:   zapcore.StringDurationEncoder,
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level)).Named("ssm-proxy:")
}
