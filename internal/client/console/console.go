// Package console joins this process's terminal to a shell or command session.
package console

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	xterm "golang.org/x/term"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// shellReplyWait is how long a shell may be silent once its input has ended.
const shellReplyWait = 2 * time.Second

// The ways in which a shell is cut short without a reason from AWS.
var (
	ErrShellSignalled = &hint.Error{Problem: "a signal ended the session", Hint: "Open the shell again."}
	ErrShellEnded     = &hint.Error{
		Problem: "the session ended though the shell had not been told to exit",
		Hint:    "It may have been terminated; Session Manager's history says. End a shell's input with exit.",
	}
)

// Console is our end of one session. A process has only one.
type Console struct {
	// Life ends on a signal to stop, with a [*stdio.SignalError] as its cause.
	Life context.Context
	// ReplyWait is how long the session may be silent after the end of input. 0 means the default.
	ReplyWait time.Duration

	input       *os.File
	keySignals  chan os.Signal // those that a terminal's keys cause
	keysRelayed chan struct{}  // closed when they no longer mean stop
	command     command
	keys        keyboard
}

// Open takes over stdin and the signals. Calling stop ends Life.
func Open() (c *Console, stop context.CancelFunc) {
	c = &Console{input: stdio.TakeInput(), keySignals: make(chan os.Signal, 4), keysRelayed: make(chan struct{})}
	life, end := context.WithCancelCause(context.Background())
	c.Life, stop = life, func() { end(nil) }
	signal.Notify(c.keySignals, os.Interrupt, syscall.SIGQUIT)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stops := make(chan os.Signal, 1)
	signal.Notify(stops, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(stops, syscall.SIGHUP)
	}
	go func() {
		select {
		case <-process.Orphaned():
			stop()
		case <-c.Life.Done():
		}
	}()
	go func() {
		var sig os.Signal
		select {
		case sig = <-c.keySignals:
		case sig = <-stops:
		case <-c.keysRelayed:
			sig = <-stops
		}
		end(&stdio.SignalError{Signal: sig})
	}()
	return c, stop
}

// Shell returns the stream's settings for a session that is to be relayed.
func (c *Console) Shell(dataKey DataKey) *datachannel.Shell {
	return &datachannel.Shell{Stderr: &c.command, OnExit: c.command.setExitCode, DataKey: dataKey}
}

// ExitCode returns the command's exit code, or 0 if the agent has sent none.
func (c *Console) ExitCode() int { return c.command.result().exitCode }

// Scripted reports whether Relay has passed on input that did not come from a terminal.
func (c *Console) Scripted() bool { return !c.keys.escapes && c.keys.used() }

// Session is what is known of a session from the request that started it.
type Session struct {
	// IsShell says that it ends only when it is told to. Anything else may be a command,
	// with an end of its own.
	IsShell bool
	// SeparateOutputStream is the document parameter of that name.
	SeparateOutputStream []string
	// Warn is called with a warning.
	Warn func(action string, err error)
}

// Relay passes on what the user types, and types nothing itself.
func (c *Console) Relay(conn *ssm.Conn, session Session) error {
	agent := conn.Handshake()
	nonInteractive := agent.SessionType == "NonInteractiveCommands"
	keys := &c.keys
	keys.from = stdio.Input()
	local := relay.End{From: relay.Source(keys.from), To: os.Stdout}
	limit := relay.ReplyLimit{Sync: conn.Sync}
	if !nonInteractive {
		restore, isTerminal := c.attachTerminal(conn)
		defer restore()
		if isTerminal {
			keys.escapes = true
			keys.from = term.Keys(c.input)
		}
		local.From = keys
		// A command runs to its end whatever our input does, unless the user sets a limit.
		limit.Wait = c.ReplyWait
	}
	if session.IsShell {
		limit.Wait = cmp.Or(limit.Wait, shellReplyWait)
	}

	err := relay.Start(local, relay.Conn(conn)).Wait(c.Life, limit)
	_, silent := errors.AsType[*relay.SilenceError](err)
	switch {
	case err == nil && nonInteractive:
		return c.checkCommand(agent, session)
	case err == nil && session.IsShell && !keys.explainsEnd():
		return ErrShellEnded
	case err == nil, errors.Is(err, errQuit), stdio.OutputClosed(err):
		return nil
	case session.IsShell && c.Life.Err() != nil:
		return ErrShellSignalled
	case session.IsShell && silent && !keys.used():
		return nil
	case c.Life.Err() != nil:
		return &hint.Error{
			Problem: "a signal ended the session before its command had ended",
			Hint:    "Check what the command did before running it again.",
		}
	case silent:
		return &hint.Error{
			Problem: err.Error(),
			Hint:    "End a shell's input with exit, and set a longer SSM_PROXY_REPLY_WAIT for commands that are quiet.",
		}
	}
	return stdio.Explain(err)
}

// attachTerminal makes our terminal serve the remote one, until restore is called.
func (c *Console) attachTerminal(conn *ssm.Conn) (restore func(), isTerminal bool) {
	ctx, stop := context.WithCancel(c.Life)
	followSize(ctx, conn)
	close(c.keysRelayed)
	go c.relayKeySignals(conn)

	// Only stdin's mode is changed: Ansible depends on what its pty does to our output.
	input := int(c.input.Fd())
	saved, err := xterm.MakeRaw(input)
	if err != nil {
		return stop, false
	}
	restoreConsole := term.RawOutput(os.Stdout)
	return func() {
		stop()
		restoreConsole()
		_ = xterm.Restore(input, saved)
	}, true
}

// relayKeySignals serves a caller whose terminal is not our stdin, and so still
// turns control keys into signals.
func (c *Console) relayKeySignals(conn *ssm.Conn) {
	for sig := range controlKeys {
		signal.Notify(c.keySignals, sig)
	}
	for sig := range c.keySignals {
		_, _ = conn.Write([]byte{controlKeys[sig]})
	}
}
