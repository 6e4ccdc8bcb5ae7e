package ssm

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/ssm"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	sshDocument        = "AWS-StartSSHSession"
	forwardDocument    = "AWS-StartPortForwardingSession"
	remoteHostDocument = "AWS-StartPortForwardingSessionToRemoteHost"
)

// A Dialer opens sessions. Only Config is required. It is safe for concurrent
// use, and may be copied to vary its fields.
type Dialer struct {
	// Config supplies the region, credentials and HTTP client. The websocket takes
	// its proxy and TLS settings from that client too, if it is an [http.Client]
	// with an [http.Transport] or has a GetTransport method, as the SDK's does.
	Config aws.Config

	// Document replaces AWS's session document with one of the same kind.
	Document string

	// Reason is recorded with the session. It is one line of up to 256 characters.
	Reason string

	// Wait is how long to keep trying a target whose agent is not connected.
	Wait time.Duration

	// Start starts a stopped instance first. Wait then defaults to 5 minutes.
	Start bool

	// OnWait is called with a status line before each retry that Wait allows.
	OnWait func(status string)

	// MessagesEndpoint replaces the host of stream URLs, for a VPC endpoint without
	// private DNS. It is a host name or a URL.
	MessagesEndpoint string

	// Paced says that the caller has a queue for starts, which the retries of a throttled one would jump.
	Paced bool

	// The rest are as in [datachannel.Config].
	ResumeTimeout       time.Duration
	FrameSize           int
	OnFrameSizeRefused  func()
	OnFrameSizeAccepted func()
	OnFastUploadEnded   func()
	Allowance           datachannel.Allowance
	Logger              *zap.Logger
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

// Dial connects to a port on the loopback interface of an instance or managed
// node. Once it has returned, ctx no longer affects the connection. Its errors are
// of type [*hint.Error].
func (d *Dialer) Dial(ctx context.Context, instanceID string, port int) (*Conn, error) {
	if err := checkPort(port); err != nil {
		return nil, err
	}
	return d.dial(ctx, &sdk.StartSessionInput{
		Target:       &instanceID,
		DocumentName: aws.String(cmp.Or(d.Document, sshDocument)),
		Parameters:   map[string][]string{"portNumber": {strconv.Itoa(port)}},
	}, nil)
}

// DialForward opens a forwarding session to a port on the instance or, if host is
// not empty, on a host that the instance can reach. With agents newer than 3.0.196.0
// the stream carries smux, version 1. onRefused is [datachannel.Config.OnPortRefused].
// An ECS container's ecs:CLUSTER_TASK_RUNTIME may stand for the instance's id.
func (d *Dialer) DialForward(ctx context.Context, instanceID, host string, port int, onRefused func()) (*Conn, error) {
	if err := checkPort(port); err != nil {
		return nil, err
	}
	if d.Document == "" && target.IsLocalhost(host) {
		host = "" // New agents refuse loopback as a remote host.
	}
	document := forwardDocument
	parameters := map[string][]string{"portNumber": {strconv.Itoa(port)}}
	if host != "" {
		document = remoteHostDocument
		parameters["host"] = []string{host}
	}
	input := &sdk.StartSessionInput{
		Target:       &instanceID,
		DocumentName: aws.String(cmp.Or(d.Document, document)),
		Parameters:   parameters,
	}
	return d.dial(ctx, input, func(config *datachannel.Config) { config.OnPortRefused = onRefused })
}

// DialShell opens Session Manager's own shell or, if Document is set, the shell or command
// that it describes, with these parameters. shell is called once the session has its id.
func (d *Dialer) DialShell(
	ctx context.Context, instanceID string, parameters map[string][]string, shell func(sessionID string) *datachannel.Shell,
) (*Conn, error) {
	input := &sdk.StartSessionInput{Target: &instanceID, Parameters: parameters}
	if d.Document != "" {
		input.DocumentName = &d.Document
	}
	s, ticket, err := d.start(ctx, input)
	if err != nil {
		return nil, err
	}
	// A document's command may have no handshake, and may rightly be silent for long.
	if d.Document == "" {
		var cancel context.CancelFunc
		ctx, cancel = withHandshakeTimeout(ctx)
		defer cancel()
	}
	return s.open(ctx, ticket.URL, ticket.Token, func(config *datachannel.Config) { config.Shell = shell(s.id) })
}

// Attach joins a session that something else has started. adjust may change the
// stream's configuration before it is used.
func (d *Dialer) Attach(
	ctx context.Context, sessionID string, ticket datachannel.Ticket, adjust func(*datachannel.Config),
) (*Conn, error) {
	if _, err := parseEndpoint(d.MessagesEndpoint); err != nil {
		return nil, err
	}
	s := &session{dialer: d, client: sdk.NewFromConfig(awsapi.WithRetryer(d.Config)), id: sessionID}
	return s.open(ctx, ticket.URL, ticket.Token, adjust)
}

func checkPort(port int) error {
	if port < 1 || port > 65535 {
		return &hint.Error{Problem: fmt.Sprintf("%d is not a port", port), Hint: "Give a port from 1 to 65535."}
	}
	return nil
}

func (d *Dialer) dial(ctx context.Context, input *sdk.StartSessionInput, adjust func(*datachannel.Config)) (*Conn, error) {
	s, ticket, err := d.start(ctx, input)
	if err != nil {
		return nil, err
	}
	ctx, cancel := withHandshakeTimeout(ctx)
	defer cancel()
	return s.open(ctx, ticket.URL, ticket.Token, adjust)
}

// start starts a session, which the caller must open, since only that will end it.
func (d *Dialer) start(ctx context.Context, input *sdk.StartSessionInput) (*session, datachannel.Ticket, error) {
	if err := d.check(*input.Target); err != nil {
		return nil, datachannel.Ticket{}, err
	}
	if d.Reason != "" {
		input.Reason = &d.Reason
	}
	client := sdk.NewFromConfig(awsapi.WithRetryer(d.Config))
	started, err := d.startSession(ctx, client, input)
	if err != nil {
		return nil, datachannel.Ticket{}, awsapi.Explain(err)
	}
	ticket := datachannel.Ticket{URL: aws.ToString(started.StreamUrl), Token: aws.ToString(started.TokenValue)}
	return &session{dialer: d, client: client, id: aws.ToString(started.SessionId)}, ticket, nil
}

func withHandshakeTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, handshakeTimeout, &hint.Error{
		Problem: fmt.Sprintf("the agent did not complete its handshake within %v", handshakeTimeout),
		Hint:    "Check that the instance can reach the ssmmessages endpoint and has disk and memory to spare.",
	})
}

// check refuses what would otherwise fail only after a session has been started.
func (d *Dialer) check(instanceID string) error {
	_, isContainer := target.ParseContainerID(instanceID)
	switch {
	case !target.IsID(instanceID) && !isContainer:
		return target.NotAnID(instanceID)
	case d.Config.Region == "":
		return target.NoRegion()
	case utf8.RuneCountInString(d.Reason) > 256 || strings.ContainsAny(d.Reason, "\r\n"):
		return &hint.Error{Problem: "the reason is not one line of at most 256 characters", Hint: "Shorten the reason."}
	}
	_, err := parseEndpoint(d.MessagesEndpoint)
	return err
}

func (d *Dialer) logger() *zap.Logger {
	if d.Logger == nil {
		return zap.NewNop()
	}
	return d.Logger
}

func (d *Dialer) transport() *http.Transport {
	switch client := d.Config.HTTPClient.(type) {
	case interface{ GetTransport() *http.Transport }:
		return client.GetTransport()
	case *http.Client:
		transport, _ := client.Transport.(*http.Transport)
		return transport
	}
	return nil
}
