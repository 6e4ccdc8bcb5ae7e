package proxy

import (
	"context"
	"net"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// A Dialer opens sessions. Only Config is required. It is safe for concurrent
// use, and may be copied to vary its fields.
type Dialer struct {
	// Config supplies the region, credentials and HTTP client. The websocket takes
	// its proxy and TLS settings from that client too, if it is an [net/http.Client]
	// with an [net/http.Transport] or has a GetTransport method, as the SDK's does.
	Config aws.Config

	// Document replaces AWS's session document with one of the same kind.
	Document string
	// Reason is recorded with the session. It is one line of up to 256 characters.
	Reason string
	// Wait is how long to keep trying a target whose agent is not connected.
	Wait time.Duration
	// Start starts a stopped instance first. Wait then defaults to 5 minutes.
	Start bool
	// MessagesEndpoint replaces the host of stream URLs, for a VPC endpoint without
	// private DNS. It is a host name or a URL.
	MessagesEndpoint string
	// ResumeTimeout is how long AWS may be out of reach. The default is 10 minutes.
	ResumeTimeout time.Duration
	// Logger receives the session's events, never its data or its tokens.
	Logger *zap.Logger
}

func (d *Dialer) sessions() ssm.Transport {
	return ssm.Transport{Configs: awsapi.Fixed(d.Config), Settings: ssm.Settings{
		Document: d.Document, Reason: d.Reason, Wait: d.Wait, Start: d.Start,
		MessagesEndpoint: d.MessagesEndpoint, ResumeTimeout: d.ResumeTimeout, Logger: d.Logger,
	}}
}

// Conn is an open session, which has no half-close. Closing it ends the session. If AWS is out of reach then,
// the termination is retried in the background for 20 minutes, or until the program exits.
type Conn struct {
	net.Conn
	session transport.Stream
}

// SessionID returns the id by which AWS's console and logs know the session.
func (c *Conn) SessionID() string { return c.session.ID() }

// Sync waits until the agent has acknowledged all that has been written.
func (c *Conn) Sync() error { return c.session.Sync() }

// Dial connects to a port on the loopback interface of an instance or managed
// node. Once it has returned, ctx no longer affects the connection. Its errors are
// of type [*Error].
func (d *Dialer) Dial(ctx context.Context, instanceID string, port int) (*Conn, error) {
	session, err := d.sessions().Dial(ctx, target.ByID(instanceID, target.Scope{}), port)
	if err != nil {
		return nil, err
	}
	return &Conn{session, session}, nil
}
