// Package plugin stands in for AWS's session-manager-plugin.
//
// docs/tools.md lists the differences that matter to a user. There are lesser ones: SIGTSTP suspends a forward,
// the terminal is raw and not cbreak, the escapes are ~. and ~~, and a ws:// URL must be on loopback.
package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/console"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
	"github.com/ssm-proxy/ssm-proxy/internal/version"
)

// Name is the name under which callers run the plugin.
const Name = setup.PluginName

// reportedVersion is the lowest at which the AWS CLI prints no warning and keeps
// the token off our command line.
const reportedVersion = "1.2.764.0"

const (
	// flushTimeout is short, since the session is over and the caller waits for our exit.
	flushTimeout = 250 * time.Millisecond

	// failurePause slows Packer, which starts a new session whenever we exit.
	failurePause = 2 * time.Second
)

// IsName reports whether a program that was started by this path is to be the plugin.
func IsName(path string) bool {
	return strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".exe") == Name
}

// Main runs the plugin and returns its exit status.
func Main(out report.Output, args []string) int {
	switch {
	case len(args) == 0:
		_, _ = fmt.Fprintf(out.Stdout, "\nThe Session Manager plugin is installed: this is ssm-proxy %s.\n\n",
			version.String())
		return 0
	case len(args) == 1 && args[0] == "--version":
		_, _ = fmt.Fprintln(out.Stdout, reportedVersion)
		return 0
	case len(args) < 3:
		operation := args[0]
		if strings.Contains(operation, "{") {
			operation = "(JSON)" // it may hold a token
		}
		_, _ = fmt.Fprintf(out.Stdout, "Unknown operation %s.\nUse %s --version to check the version.\n", operation, Name)
		return 1
	}

	// The arguments are the caller's, so our own settings come from the environment alone.
	chosen, optionsErr := sources.New(nil).Settings(context.Background(), settings.ToRecord, target.Destination{})
	options := chosen.Options
	if optionsErr != nil {
		options = settings.Defaults()
	}
	call, err := parseArguments(args)
	options.Region = cmp.Or(call.region, options.Region)
	options.Profile = cmp.Or(call.profile, options.Profile)
	s := &session{invocation: call, status: out.Stderr, keysIgnored: signal.Ignored(os.Interrupt)}
	var stop context.CancelFunc
	s.console, stop = console.Open()
	defer stop()
	s.console.ReplyWait = options.ReplyWait
	s.life = s.console.Life
	s.env = cli.NewWith(cli.Credentials{AskMFA: s.askMFA, SessionID: call.sessionID}, out, options)
	err = cmp.Or(err, optionsErr)
	if err == nil {
		err = s.run()
	}
	if err == nil {
		return s.console.ExitCode()
	}
	if signal, ok := errors.AsType[*stdio.SignalError](err); ok {
		return signal.Status()
	}
	if !s.attached {
		err = fmt.Errorf("%s: %w", "Cannot perform start session", err) // callers match these words
	}
	_ = out.Error(err)
	_ = pace.Sleep(s.life, failurePause)
	return 1
}

// session is one run of the plugin.
type session struct {
	invocation
	env    *cli.Env
	aws    aws.Config // set by attach
	status io.Writer  // for the lines that scripts match

	console     *console.Console
	life        context.Context // ends on a signal to stop
	keysIgnored bool            // Our parent ignores the signals that keys cause, as the AWS CLI does.

	// mayAsk is set once the session cannot go on without credentials.
	mayAsk atomic.Bool

	announce   sync.Once
	attached   bool
	refusals   forward.Refusals
	lostUpload atomic.Bool // A forwarded connection has failed with forward.ErrUndelivered.
}

func (s *session) say(format string, values ...any) { _, _ = fmt.Fprintf(s.status, format, values...) }

func (s *session) announceOn(status io.Writer) {
	s.announce.Do(func() {
		s.status = status
		s.say("\nStarting session with SessionId: %s\n", s.sessionID)
	})
}

func (s *session) run() error {
	if s.surelyNotStdio() {
		s.announceOn(s.env.Out.Stdout)
	}
	conn, err := s.attach()
	if s.life.Err() != nil && err != nil {
		if s.surelyForward() {
			return nil // A signal is how a forward ends.
		}
		return context.Cause(s.life)
	}
	if err != nil {
		return s.failed("session "+s.sessionID, err)
	}
	s.attached = true

	agent := conn.Handshake()
	onStdio := agent.SessionType == "Port" && !agent.Forwarding
	if onStdio {
		s.status = s.env.Out.Stderr
		s.announceOn(s.env.Out.Stderr)
	} else {
		s.announceOn(s.env.Out.Stdout)
	}
	if agent.Message != "" {
		s.say("%s\n", agent.Message)
	}
	switch {
	case onStdio:
		err = s.relayStdio(conn)
	case agent.Forwarding:
		err = s.forward(conn)
	default:
		err = s.console.Relay(conn, console.Session{
			IsShell:              s.isShell(agent),
			SeparateOutputStream: s.request.Parameters.SeparateOutputStream,
			Warn:                 s.warn,
		})
	}

	// The AWS CLI prints our arguments after a failure, so a shell fails only if it cuts a script short.
	unscripted := !onStdio && !agent.Forwarding && s.isShell(agent) && !s.console.Scripted()
	if unscripted && (errors.Is(err, console.ErrShellSignalled) || errors.Is(err, console.ErrShellEnded)) {
		err = nil
	}
	closed, byAWS := errors.AsType[*datachannel.ClosedError](err)
	switch {
	case byAWS:
		s.say("\n\nSessionId: %s : %s\n\n", s.sessionID, closed.Reason)
		// A timeout is a normal end for a forward or a shell, but it cuts a stream or a command short.
		if (agent.Forwarding || unscripted) && !errors.Is(err, datachannel.ErrIncomplete) {
			err = nil
		}
	case errors.Is(err, datachannel.ErrSessionGone):
		s.say("Session: %s timed out.\n", s.sessionID)
	case err == nil:
		s.say("\n\nExiting session with sessionId: %s.\n\n", s.sessionID)
	}
	if err == nil && s.lostUpload.Load() {
		err = forward.ErrLostUpload
	}
	if err == nil && onStdio {
		stdio.CloseOutputs()
	}
	_ = conn.SetWriteDeadline(time.Now().Add(flushTimeout))
	_ = conn.Close() // The caller ends the session too, and may have the only credentials.
	return s.failed("session "+s.sessionID+" failed", err)
}

func (s *session) relayStdio(conn *ssm.Conn) error {
	if s.keysIgnored {
		signal.Ignore(os.Interrupt, syscall.SIGQUIT)
	}
	ctx, streams := stdio.Claim(s.life)
	streams.ReplyWait = s.env.Options.ReplyWait
	err := streams.Relay(ctx, conn)
	if silence, ok := errors.AsType[*relay.SilenceError](err); ok {
		fix := "If a pause ends this server's reply, or the server is slower, set SSM_PROXY_REPLY_WAIT."
		return &hint.Error{Problem: silence.Error(), Hint: fix}
	}
	return err
}

func (s *session) failed(action string, err error) error {
	return s.env.Failed(action, s.env.Options.Scope(), err)
}

func (s *session) warn(action string, err error) { s.env.Out.Warn(s.failed(action, err)) }
