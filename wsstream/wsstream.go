package wsstream

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
)

// A Ticket opens one websocket. Its fields URL and Token are the StreamUrl and the TokenValue that
// StartSession and ResumeSession return. The scheme ws is accepted for loopback only.
type Ticket = datachannel.Ticket

var (
	// ErrIncomplete is wrapped by the error for an end at which data may have been lost.
	ErrIncomplete = datachannel.ErrIncomplete
	// ErrRefused means that nothing listens on the port.
	ErrRefused = datachannel.ErrRefused
	// ErrCannotResume ends the attempts, if the error of Config.Resume wraps it.
	ErrCannotResume = datachannel.ErrCannotResume
	// ErrSessionGone says, beside ErrCannotResume, that the session has ended.
	ErrSessionGone = datachannel.ErrSessionGone
)

// Config says how to open and keep a stream. Every field is optional. Its functions are called from
// the stream's own goroutines, and must return promptly once their context ends.
type Config struct {
	// Transport supplies the proxy, dialers and TLS settings. The default is [http.DefaultTransport].
	Transport *http.Transport
	// Sign adds authentication headers to each upgrade request.
	Sign func(*http.Request) error
	// Resume gets a new ticket after the websocket has died. It is called until a websocket works,
	// ResumeTimeout passes, or its error wraps [ErrCannotResume].
	Resume func(context.Context) (Ticket, error)
	// ResumeTimeout is how long the service, or the agent, may be out of reach. The default is 10 minutes.
	ResumeTimeout time.Duration
	// Terminate ends the session through the API. It is called exactly once, however the stream ends,
	// and also when [Dial] fails.
	Terminate func(context.Context) error
}

// Conn is an open stream. It is safe for concurrent use.
type Conn struct {
	net.Conn
	channel *datachannel.Conn
}

// Dial opens a port session's stream. Once it has returned, ctx no longer affects the stream.
func Dial(ctx context.Context, ticket Ticket, config Config) (*Conn, error) {
	channel, err := datachannel.Dial(ctx, ticket, datachannel.Config{
		Transport: config.Transport, Sign: config.Sign, Resume: config.Resume,
		ResumeTimeout: config.ResumeTimeout, Terminate: config.Terminate,
	})
	if err != nil {
		return nil, err
	}
	return &Conn{channel, channel}, nil
}

// Sync waits until the agent has acknowledged all that has been written.
func (c *Conn) Sync() error { return c.channel.Sync() }
