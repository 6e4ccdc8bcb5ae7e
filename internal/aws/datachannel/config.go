package datachannel

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"
)

// A Ticket opens one websocket. StartSession and ResumeSession each return one.
type Ticket struct {
	// URL is the StreamUrl. The scheme ws is accepted for loopback only.
	URL string
	// Token is the TokenValue, a secret.
	Token string
}

// String hides the ticket from logs.
func (Ticket) String() string { return "Ticket{…}" }

// GoString hides the ticket from logs.
func (t Ticket) GoString() string { return t.String() }

// Config says how to open and keep a stream. Every field is optional. Its
// functions are called from the stream's own goroutines, and must return
// promptly once their context ends.
type Config struct {
	// Transport supplies the proxy, dialers and TLS settings for the websocket.
	// The default is [http.DefaultTransport].
	Transport *http.Transport

	// Sign adds authentication headers to each upgrade request.
	Sign func(*http.Request) error

	// SignAfterRefusal, if set, takes the place of Sign in one more attempt after
	// an upgrade is refused with HTTP 403.
	SignAfterRefusal func(*http.Request) error

	// Resume gets a new ticket after the websocket has died. It is called until a
	// websocket works, ResumeTimeout passes, or its error wraps [ErrCannotResume].
	// A ticket without a URL keeps the previous one.
	Resume func(context.Context) (Ticket, error)

	// ResumeTimeout is how long the service, or the agent, may be out of reach.
	// The default is 10 minutes.
	ResumeTimeout time.Duration

	// Terminate ends the session through the API. It is called exactly once,
	// however the stream ends, and also when [Dial] fails.
	Terminate func(context.Context) error

	// OnLeftOpen is called with Terminate's error, before Close or Dial returns, if the
	// session may still be open. The agent does not end such a session by itself.
	OnLeftOpen func(error)

	// FrameSize is the largest payload to send in a port session, from 1024 to 16384.
	// Anything above 1024 is used only once a probe of that size is acknowledged,
	// and only while acknowledgements keep pace.
	//
	// The default is 16384 for SSH, meaning a stream that starts with "SSH-" or a
	// forward to port 22, and 1024 for anything else. An agent with a backlog
	// delivers a frame twice if its own connection breaks, and only a stream that
	// checks itself will notice.
	FrameSize int

	// OnFrameEvent reports how the service treats large frames, so that the caller can choose the
	// FrameSize of later streams.
	OnFrameEvent func(FrameEvent)

	// OnPortRefused is called from Read when the agent of a forwarding session
	// cannot connect. It does not say for which connection.
	OnPortRefused func()

	// Shell admits shell and command sessions. Without it [Dial] refuses them.
	Shell *Shell

	// Allowance holds the stream to its share of budgets that a server keeps for many users.
	Allowance Allowance

	// Logger receives the stream's events, never its data or its tokens.
	Logger *zap.Logger
}

// A FrameEvent is evidence of whether the service accepts large frames.
type FrameEvent int

const (
	// ProbeAccepted means that a large frame was acknowledged.
	ProbeAccepted FrameEvent = iota
	// ProbeRefused means that it was not, which stalls an upload for up to 5 s. A chance fault
	// looks the same, so the stream probes again after a minute.
	ProbeRefused
	// FastUploadEnded is reported before the stream fails with a [*FastUploadError].
	FastUploadEnded
)

func (c Config) withDefaults() Config {
	if c.Transport == nil {
		c.Transport = &http.Transport{Proxy: http.ProxyFromEnvironment}
		if standard, ok := http.DefaultTransport.(*http.Transport); ok {
			c.Transport = standard.Clone()
		}
	}
	if c.ResumeTimeout <= 0 {
		c.ResumeTimeout = defaultResumeTimeout
	}
	if c.OnLeftOpen == nil {
		c.OnLeftOpen = func(error) {}
	}
	if c.OnFrameEvent == nil {
		c.OnFrameEvent = func(FrameEvent) {}
	}
	if c.OnPortRefused == nil {
		c.OnPortRefused = func() {}
	}
	if c.Logger == nil {
		c.Logger = zap.NewNop()
	}
	return c
}

func (c Config) validate() error {
	if c.FrameSize != 0 && (c.FrameSize < baseFrameSize || c.FrameSize > maxFrameSize) {
		return fmt.Errorf("frame size %d is not between %d and %d", c.FrameSize, baseFrameSize, maxFrameSize)
	}
	return nil
}
