// Package probe settles what docs/protocol.md assumes about the service, by experiment.
//
// It has a small client of its own, since datachannel exists to hide the very faults that are to be
// seen here. A report holds only this package's own words and numbers, never a text from AWS.
package probe

import (
	"context"
	"net"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
)

// API starts, resumes and ends sessions to a port whose server speaks first.
type API interface {
	Start(ctx context.Context) (id string, ticket datachannel.Ticket, err error)
	Resume(ctx context.Context, id string) (datachannel.Ticket, error)
	Terminate(ctx context.Context, id string) error
}

// Target is what the probes run against.
type Target struct {
	API    API
	Dialer websocket.Dialer
	Region string
	// Credentials are the ones that API uses. To be renewed, they must be an [aws.CredentialsCache].
	Credentials aws.CredentialsProvider
	// Stranger, if set, is another identity than the sessions' owner.
	Stranger aws.CredentialsProvider
	// Tick makes the far end of conn send a few bytes at each interval, until conn is closed.
	Tick func(ctx context.Context, conn net.Conn, interval time.Duration) error
	// Command logs in through a session of its own, and returns the output of a command that it gives to SSH.
	Command func(ctx context.Context, command string) (string, error)
	// OpenTunnel reaches the instance's sshd through an EC2 Instance Connect Endpoint, and sends nothing.
	OpenTunnel func(ctx context.Context) (*websocket.Conn, error)
	// RestartAgent allows the one experiment that disturbs the instance.
	RestartAgent bool
	// Watch, if set, is how long to wait for the service to close a websocket.
	Watch time.Duration
}

// prober runs one experiment at a time, and each in a session of its own.
type prober struct {
	Target
	timing timing

	largestPayload int // that the service has carried
	largestMessage int // that it has sent
	pauses, starts int
}

// Run carries out every experiment. One that fails leaves its points not settled.
func Run(ctx context.Context, target Target) Report {
	return newProber(target, realTiming).run(ctx)
}

func newProber(target Target, timing timing) *prober {
	return &prober{Target: target, timing: timing, largestPayload: baseSize}
}

func (p *prober) run(ctx context.Context) Report {
	unlimited := ctx
	ctx, cancel := context.WithTimeout(ctx, runLimit)
	defer cancel()
	report := Report{
		{"Pings", p.inSession(ctx, p.pings)},
		{"The service's own frames", p.inSession(ctx, p.closingFrame)},
		{"Frame size", p.inSession(ctx, p.frameSize)},
		{"1 KiB frames at 1,000 a second", p.inSession(ctx, p.baseRate)},
		{"Byte rate", p.byteRate(ctx)},
		{"Frames in an outage", p.inSession(ctx, p.outage)},
		{"A token used twice", p.inSession(ctx, p.usedToken)},
		{"A token after a broken upgrade", p.inUnopenedSession(ctx, p.brokenUpgrade)},
		{"An unsigned upgrade", p.inSession(ctx, p.unsigned)},
		{"Another identity's signature", p.stranger(ctx)},
		{"A resume after renewal", p.renewal(ctx)},
		{"A terminated session", p.inSession(ctx, p.terminated)},
		{"A resume after termination", p.inSession(ctx, p.terminatedWhileAway)},
		{"An endpoint's first ping", p.firstPing(ctx)},
		{"The hourly close", p.hourlyClose(unlimited)},
		{"A restarted agent", p.restartedAgent(unlimited)}, // last, in case it does not come back
	}
	return append(report, Row{"Pauses", p.pausesSeen()}, Row{"Huge messages", p.messagesSeen()})
}

type experiment func(context.Context, *session) (Finding, error)

func (p *prober) inSession(ctx context.Context, try experiment) Finding {
	return p.inUnopenedSession(ctx, func(ctx context.Context, s *session) (Finding, error) {
		if err := s.open(ctx); err != nil {
			return Finding{NotSettled, "The session did not open: " + describe(err) + "."}, nil
		}
		return try(ctx, s)
	})
}

func (p *prober) inUnopenedSession(ctx context.Context, try experiment) Finding {
	id, ticket, err := p.API.Start(ctx)
	if err != nil {
		return Finding{NotSettled, "No session could be started: " + describe(err) + "."}
	}
	s := newSession(p, id, ticket)
	defer s.end(ctx)
	finding, err := try(ctx, s)
	if err != nil {
		return Finding{NotSettled, "The experiment broke off: " + describe(err) + "."}
	}
	return finding
}
