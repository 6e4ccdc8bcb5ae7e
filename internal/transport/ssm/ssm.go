// Package ssm reaches targets through Session Manager.
package ssm

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/boot"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

const (
	sshDocument        = "AWS-StartSSHSession"
	forwardDocument    = "AWS-StartPortForwardingSession"
	remoteHostDocument = "AWS-StartPortForwardingSessionToRemoteHost"

	// handshakeTimeout is the agent's own limit for both steps of its handshake.
	handshakeTimeout = 30 * time.Second
)

// Transport opens a session for each stream. Only Configs is required. It is safe for concurrent use, and may be
// copied to vary its fields.
type Transport struct {
	// Configs supplies the region, credentials and HTTP client. The websocket takes its proxy and
	// TLS settings from that client too.
	Configs  awsapi.Source
	Settings Settings
	// State remembers where large frames have failed.
	State statedir.Dir
	// User separates the records of those who share State.
	User        string
	ShowWaiting boot.Progress
	// Pacers space out the starts. With none, a throttled start is retried like any other call.
	Pacers *pace.Pacers[string]
	// OnQueue is told when a start begins and ends a wait for its pacer. It may be nil.
	OnQueue func(waiting bool)
}

// Settings apply to each session.
type Settings struct {
	// Document replaces AWS's session document with one of the same kind.
	Document string
	// Reason is recorded with the session. It is one line of up to 256 characters.
	Reason string
	// Wait is how long to keep trying a target whose agent is not connected.
	Wait time.Duration
	// Start starts a stopped instance first. Wait then defaults to 5 minutes.
	Start bool
	// MessagesEndpoint replaces the host of stream URLs. [awsapi.ParseMessagesEndpoint] reads it.
	MessagesEndpoint string
	// OneTry returns a throttled start's error at once. It is for a session that only adds speed,
	// and for a caller that has a pacer of its own.
	OneTry bool

	// The rest are as in [datachannel.Config].
	ResumeTimeout time.Duration
	FrameSize     int
	Allowance     datachannel.Allowance
	Logger        *zap.Logger
}

// Conn is an open session. Closing it ends the session. If AWS is out of reach then, the
// termination is retried in the background for 20 minutes, or until the program exits.
type Conn struct {
	*datachannel.Conn
	sessionID string
}

// Abort ends the session at once.
func (c *Conn) Abort() {
	_ = c.SetWriteDeadline(time.Now())
	_ = c.Close()
}

// ID returns the id by which AWS's console and logs know the session.
func (c *Conn) ID() string { return c.sessionID }

// Dial connects to a port on the target's loopback interface.
func (t Transport) Dial(ctx context.Context, to target.Target, port int) (transport.Stream, error) {
	conn, err := t.dialPort(ctx, to, sshDocument, "", port, nil)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (t Transport) dialPort(
	ctx context.Context, to target.Target, document, host string, port int, onRefused func(),
) (*Conn, error) {
	if _, err := target.ParsePort(strconv.Itoa(port)); err != nil {
		return nil, err
	}
	parameters := map[string][]string{"portNumber": {strconv.Itoa(port)}}
	if host != "" {
		parameters["host"] = []string{host}
	}
	s, err := t.newSession(ctx, to.Scope)
	if err != nil {
		return nil, err
	}
	ticket, err := s.start(ctx, to, cmp.Or(t.Settings.Document, document), parameters)
	if err != nil {
		return nil, err
	}
	ctx, cancel := withHandshakeTimeout(ctx)
	defer cancel()
	return s.open(ctx, ticket, func(config *datachannel.Config) { config.OnPortRefused = onRefused })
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

// Forward opens a session that carries many connections. It returns the session's id even if the tunnel then fails.
func (t Transport) Forward(
	ctx context.Context, via target.Target, to Forwarding,
) (tunnel *forward.Tunnel, sessionID string, err error) {
	if t.Settings.Document == "" && target.IsLocalhost(to.Host) {
		to.Host = "" // New agents refuse loopback as a remote host.
	}
	document := forwardDocument
	if to.Host != "" {
		document = remoteHostDocument
	}
	var refusals forward.Refusals
	conn, err := t.dialPort(ctx, via, document, to.Host, to.Port, func() {
		refusals.Add()
		if to.OnRefused != nil {
			to.OnRefused()
		}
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
	s, err := t.newSession(ctx, to.Scope)
	if err != nil {
		return nil, err
	}
	var ticket datachannel.Ticket
	limit, mayBeSilent := withHandshakeTimeout, shell.Document != ""
	if to.Kind == target.Container && shell.Document == "" {
		limit, mayBeSilent = withPromptTimeout, len(shell.Parameters) > 0
		ticket, err = s.executeCommand(ctx, to, shell.Parameters)
	} else {
		ticket, err = s.start(ctx, to, shell.Document, shell.Parameters)
	}
	if err != nil {
		return nil, err
	}
	// A shell shows its prompt, but a command may have no handshake and print nothing for a long time.
	if !mayBeSilent {
		var cancel context.CancelFunc
		ctx, cancel = limit(ctx)
		defer cancel()
	}
	return s.open(ctx, ticket, func(config *datachannel.Config) { config.Shell = shell.Settings(s.config, s.id) })
}

// Attach joins a session that another program has started. adjust may change the stream's configuration.
func (t Transport) Attach(
	ctx context.Context, scope target.Scope, sessionID string, ticket datachannel.Ticket, adjust func(*datachannel.Config),
) (*Conn, error) {
	s, err := t.newSession(ctx, scope)
	if err != nil {
		return nil, err
	}
	s.id = sessionID
	return s.open(ctx, ticket, adjust)
}

func withHandshakeTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, handshakeTimeout, &hint.Error{
		Problem: fmt.Sprintf("the agent did not complete its handshake within %v", handshakeTimeout),
		Hint:    "Check that the instance can reach the ssmmessages endpoint and has disk and memory to spare.",
	})
}
