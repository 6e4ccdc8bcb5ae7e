// Package shell is the shell command.
package shell

import (
	"context"
	"errors"
	"maps"
	"path"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/console"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

const (
	// defaultDocument holds an account's Session Manager preferences.
	defaultDocument = "SSM-SessionManagerRunShell"

	// commandDocument sends an exit code only if exitCodeParameter is true.
	commandDocument   = "AWS-StartNonInteractiveCommand"
	exitCodeParameter = "separateOutputStream"
)

// Request says which shell to open.
type Request struct {
	Query      target.Query
	Document   string // empty for Session Manager's own shell
	Parameters map[string][]string
}

// askingForExitCode has AWS's document for commands report how its command ends, unless the user has chosen.
func (r Request) askingForExitCode() Request {
	_, chosen := r.Parameters[exitCodeParameter]
	if chosen || path.Base(r.Document) != commandDocument { // The document may be given by its ARN.
		return r
	}
	parameters := map[string][]string{exitCodeParameter: {"true"}}
	maps.Copy(parameters, r.Parameters)
	r.Parameters = parameters
	return r
}

// isShell tells a shell, which ends only when it is told to, from a command.
func (r Request) isShell(to target.Target, sessionType string) bool {
	if to.Kind == target.Container && r.Document == "" {
		return len(r.Parameters) == 0 // To the agent, ECS Exec's shell is one more command.
	}
	// Without encryption a shell has no handshake to say what it is.
	byDefault := r.Document == "" || r.Document == defaultDocument
	return sessionType == "Standard_Stream" || sessionType == "" && byDefault
}

// Run joins the terminal to a shell, until that ends or a signal comes.
func Run(env *cli.Env, request Request) error {
	if err := env.Options.NeedSessions("shell"); err != nil {
		return err
	}
	request = request.askingForExitCode()
	local, stop := console.Open()
	defer stop()
	local.ReplyWait = env.Options.ReplyWait

	query := request.Query
	query.WithContainers = true
	env.OpenAhead(local.Life, query, false)
	var conn *ssm.Conn
	to, err := env.Reach(local.Life, query, func(to target.Target) (err error) {
		conn, err = dial(local.Life, env, to, request, local)
		return err
	})
	if err != nil && local.Life.Err() != nil {
		return report.ErrReported
	}
	if err != nil {
		return env.FailedOn("cannot open a shell on "+query.Word, query, err)
	}

	err = relay(local, conn, to, request, func(action string, err error) { env.Warn(action, to.Scope, err) })
	_ = conn.SetWriteDeadline(time.Now()) // Discard what was typed ahead.
	_ = conn.Close()                      // cli.EndSessions reports a session that stays open.
	if err != nil {
		return env.Failed("shell on "+query.Word, to.Scope, err)
	}
	return report.Exit(local.ExitCode())
}

// Probe opens a shell, and ends it without typing anything.
func Probe(ctx context.Context, env *cli.Env, to target.Target, document string) error {
	conn, err := dial(ctx, env, to, Request{Document: document}, &console.Console{})
	if err != nil {
		return err
	}
	return errors.Join(refusePort(conn, document), conn.Close())
}

func refusePort(conn *ssm.Conn, document string) error {
	if conn.Handshake().SessionType != "Port" {
		return nil
	}
	return &hint.Error{
		Problem: "the document " + document + " is for a port, not a shell or a command",
		Hint:    "Leave out --document and SSM_PROXY_DOCUMENT, or name a shell's document.",
	}
}

func dial(
	ctx context.Context, env *cli.Env, to target.Target, request Request, local *console.Console,
) (*ssm.Conn, error) {
	return env.Transport.Shell(ctx, to, ssm.Shell{
		Document:   request.Document,
		Parameters: request.Parameters,
		Settings: func(config aws.Config, sessionID string) *datachannel.Shell {
			return local.Shell(console.KeyFromKMS(config, sessionID, to.ID))
		},
	})
}

func relay(
	local *console.Console, conn *ssm.Conn, to target.Target, request Request, warn func(string, error),
) error {
	if err := refusePort(conn, request.Document); err != nil {
		return err
	}
	return local.Relay(conn, console.Session{
		IsShell:              request.isShell(to, conn.Handshake().SessionType),
		SeparateOutputStream: request.Parameters[exitCodeParameter],
		Warn:                 warn,
	})
}
