// Package ssm reaches targets through Session Manager.
package ssm

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

// Transport opens a session for each stream.
type Transport struct {
	Configs awsapi.Source
	// Settings is the model for each session's dialer. Its Config comes from the target's scope.
	Settings Dialer
	// State remembers where large frames have failed.
	State statedir.Dir
	// User keeps apart the records of those who share State. It may be empty.
	User string
	// ShowWaiting returns a function that shows why a dial is taking time, and one that
	// clears that away. It may be nil.
	ShowWaiting func(to target.Target) (show func(status string), erase func())
}

// Dialer returns the library's dialer for a scope.
func (t Transport) Dialer(ctx context.Context, scope target.Scope) (*Dialer, error) {
	config, err := t.Configs.Config(ctx, scope)
	if err != nil {
		return nil, err
	}
	dialer := t.Settings
	dialer.Config = config
	t.rememberFrameSize(&dialer)
	return &dialer, nil
}

// Dial opens a plain session.
func (t Transport) Dial(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	conn, err := t.open(ctx, to, func(dialer *Dialer) (*Conn, error) {
		return dialer.Dial(ctx, to.ID, port)
	})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Forwarding is where a forwarding session leads.
type Forwarding struct {
	Host string // empty for the target itself
	Port int
	// ReplyWait is as for [forward.NewTunnel].
	ReplyWait time.Duration
	// OnRefused is called for each connection that the agent cannot make. It may be nil.
	OnRefused func()
	// Single says that the session will carry only one connection.
	Single bool
}

// Forward opens a session that carries many connections.
func (t Transport) Forward(
	ctx context.Context, via target.Target, to Forwarding,
) (tunnel *forward.Tunnel, sessionID string, err error) {
	var refusals forward.Refusals
	onRefused := func() {
		refusals.Add()
		if to.OnRefused != nil {
			to.OnRefused()
		}
	}
	conn, err := t.open(ctx, via, func(dialer *Dialer) (*Conn, error) {
		return dialer.DialForward(ctx, via.ID, to.Host, to.Port, onRefused)
	})
	if err != nil {
		return nil, "", err
	}
	newTunnel := forward.NewTunnel
	if to.Single {
		newTunnel = forward.NewSingleTunnel
	}
	tunnel, err = newTunnel(conn.Conn, &refusals, to.ReplyWait)
	return tunnel, conn.ID(), err
}

// Shell is a request for a shell or command session.
type Shell struct {
	Document   string // empty for Session Manager's own shell
	Parameters map[string][]string
	// Settings returns the stream's settings for a session that has been started.
	Settings func(config aws.Config, sessionID string) *datachannel.Shell
}

// Shell opens a shell or command session.
func (t Transport) Shell(ctx context.Context, to target.Target, shell Shell) (*Conn, error) {
	return t.open(ctx, to, func(dialer *Dialer) (*Conn, error) {
		if to.Kind == target.Container && shell.Document == "" {
			return executeCommand(ctx, dialer, to, shell)
		}
		dialer.Document = shell.Document
		return dialer.DialShell(ctx, to.ID, shell.Parameters, func(sessionID string) *datachannel.Shell {
			return shell.Settings(dialer.Config, sessionID)
		})
	})
}

func (t Transport) open(
	ctx context.Context, to target.Target, dial func(*Dialer) (*Conn, error),
) (*Conn, error) {
	dialer, err := t.Dialer(ctx, to.Scope)
	if err != nil {
		return nil, err
	}
	if t.ShowWaiting != nil {
		show, erase := t.ShowWaiting(to)
		defer erase()
		dialer.OnWait = show
	}
	conn, err := dial(dialer)
	if to.Kind == target.Container {
		return conn, explainForContainer(err)
	}
	return conn, err
}
