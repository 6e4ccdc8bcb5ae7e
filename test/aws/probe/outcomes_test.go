package probe

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go"
	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

// service is the sandbox's data channel in fake time, with a destination that ticks when asked.
type service struct{ channel *channel.Service }

func (s service) Start(context.Context) (string, datachannel.Ticket, error) {
	session := s.channel.Start(channel.SessionSpec{Dial: func(ctx context.Context) (net.Conn, error) {
		near, far := memnet.Pipe()
		go serveTicks(ctx, far)
		return near, nil
	}})
	return session.ID(), datachannel.Ticket{URL: "ws://127.0.0.1" + session.Path(), Token: session.Token()}, nil
}

func (s service) Resume(_ context.Context, id string) (datachannel.Ticket, error) {
	token, err := s.channel.Resume(id)
	if err != nil {
		err = apiError("DoesNotExistException")
	}
	return datachannel.Ticket{Token: token}, err
}

func (s service) Terminate(_ context.Context, id string) error { return s.channel.Terminate(id) }

// private stands for whatever AWS or an instance says, which no finding may repeat.
const private = "private-words"

func apiError(code string) error { return &smithy.GenericAPIError{Code: code, Message: private} }

func serveTicks(ctx context.Context, conn net.Conn) {
	_, _ = io.WriteString(conn, "hello")
	request := make([]byte, 32)
	n, _ := conn.Read(request)
	interval, err := time.ParseDuration(string(request[:n]))
	for err == nil {
		select {
		case <-time.After(interval):
			_, err = io.WriteString(conn, ".")
		case <-ctx.Done():
			return
		}
	}
}

func askForTicks(_ context.Context, conn net.Conn, interval time.Duration) error {
	if _, err := io.WriteString(conn, interval.String()); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, conn)
	return err
}

type scenario struct {
	name    string
	options channel.Options
	// fault, if set, befalls the session after faultTime.
	fault func(*channel.Session)
	// setUp, if set, changes the target.
	setUp  func(*Target, *channel.Service)
	want   Outcome
	detail string
}

const faultTime = time.Hour

const (
	holds = " The assumption holds."
	fails = " The assumption fails: "
)

// tellApart runs one experiment in each scenario.
func tellApart(t *testing.T, try func(context.Context, *prober) Finding, scenarios ...scenario) {
	for _, c := range scenarios {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.options.RTT = 40 * time.Millisecond
				s := service{channel.NewService(c.options)}
				defer s.channel.Close()
				listener := memnet.Listen()
				server := &http.Server{Handler: s.channel}
				go func() { _ = server.Serve(listener) }()
				defer func() { _ = server.Close() }()
				if c.fault != nil {
					defer time.AfterFunc(faultTime, func() { c.fault(s.channel.Sessions()[0]) }).Stop()
				}

				p := newProber(Target{
					API: s, Dialer: websocket.Dialer{NetDialContext: listener.DialContext},
					Tick: askForTicks, Watch: 70 * time.Minute,
				}, realTiming)
				p.timing.step = time.Second
				if c.setUp != nil {
					c.setUp(&p.Target, s.channel)
				}
				got := try(t.Context(), p)
				rig.Lacks(t, got.Detail, private)
				if got.Outcome != c.want || !strings.Contains(got.Detail, c.detail) {
					t.Errorf("got %q, want %q with %q", got, c.want, c.detail)
				}
				for _, session := range s.channel.Sessions() {
					if session.Stats().Ending == channel.NotEnded {
						t.Error("a session is left open")
					}
				}
			})
		})
	}
}

func TestFrameSize(t *testing.T) {
	tellApart(t, func(ctx context.Context, p *prober) Finding { return p.inSession(ctx, p.frameSize) },
		scenario{name: "no limit", want: Accepted, detail: "64 KiB"},
		scenario{
			name: "dropped", options: channel.Options{MaxPayload: 10_000},
			want: Dropped, detail: "8 KiB passed. At 16 KiB",
		},
		scenario{
			name: "closed", options: channel.Options{MaxPayload: 1536, Oversize: channel.CloseOnOversized},
			want: HungUp, detail: "1 KiB passed. At 2 KiB the websocket closed with status 1009",
		})
}

func limited(bytesPerSecond int, penalty channel.Penalty) channel.Options {
	return channel.Options{RateLimit: channel.RateLimit{BytesPerSecond: bytesPerSecond, Penalty: penalty}}
}

func TestBaseRate(t *testing.T) {
	tellApart(t, func(ctx context.Context, p *prober) Finding { return p.inSession(ctx, p.baseRate) },
		scenario{name: "enough", options: limited(1_100_000, channel.EndSession), want: Accepted},
		scenario{name: "slow", options: limited(400_000, channel.SlowDown), want: Slowed},
		scenario{name: "drop", options: limited(400_000, channel.DropExcess), want: Dropped, detail: "of 1000 frames"},
		scenario{name: "pause", options: limited(400_000, channel.PauseClient), want: Paused},
		scenario{name: "close", options: limited(400_000, channel.CloseSocket), want: HungUp, detail: "1008"},
		scenario{name: "end", options: limited(400_000, channel.EndSession), want: Ended})
}

func TestByteRate(t *testing.T) {
	sizeThenRate := func(ctx context.Context, p *prober) Finding {
		p.inSession(ctx, p.frameSize)
		return p.byteRate(ctx)
	}
	tellApart(t, sizeThenRate,
		scenario{name: "no limit", want: Accepted, detail: "16.4 MB/s"},
		scenario{name: "small frames", options: channel.Options{MaxPayload: 2048}, want: Accepted, detail: "2.0 MB/s"},
		scenario{name: "1 KiB only", options: channel.Options{MaxPayload: 1024}, want: NotSettled},
		scenario{
			name: "a limit between the steps", options: limited(5_000_000, channel.EndSession),
			want: Ended, detail: "4 KiB frames, all passed for 1s. At 16.4 MB/s",
		})
}

func TestOutage(t *testing.T) {
	tellApart(t, func(ctx context.Context, p *prober) Finding { return p.inSession(ctx, p.outage) },
		scenario{name: "pause", options: channel.Options{Away: channel.PauseAgent}, want: HeldBack},
		scenario{name: "drop", options: channel.Options{Away: channel.DropFrames}, want: Dropped},
		scenario{name: "keep", options: channel.Options{Away: channel.KeepFrames}, want: Kept})
}

func TestPings(t *testing.T) {
	tellApart(t, func(ctx context.Context, p *prober) Finding { return p.inSession(ctx, p.pings) },
		scenario{name: "answered", want: Answered, detail: "40 ms"},
		scenario{name: "ignored", options: channel.Options{IgnorePings: true}, want: Ignored})
}

func TestUsedToken(t *testing.T) {
	tellApart(t, func(ctx context.Context, p *prober) Finding { return p.inSession(ctx, p.usedToken) },
		scenario{name: "once", want: Refused, detail: "1008. An ordinary resume then worked." + holds},
		scenario{name: "reusable", options: channel.Options{ReusableTokens: true}, want: Accepted, detail: fails},
		scenario{
			name: "ends the session", options: channel.Options{ReusableTokens: true},
			setUp: func(target *Target, service *channel.Service) {
				dial := target.Dialer.NetDialContext
				target.Dialer.NetDialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
					if session := service.Sessions()[0]; session.Stats().Sockets > 0 {
						session.Close(private)
					}
					return dial(ctx, network, address)
				}
			},
			want: Ended, detail: holds,
		})
}

func TestBrokenUpgrade(t *testing.T) {
	tellApart(t, func(ctx context.Context, p *prober) Finding { return p.inUnopenedSession(ctx, p.brokenUpgrade) },
		scenario{name: "unspent", want: Accepted, detail: holds},
		scenario{
			name: "spent", options: channel.Options{UpgradeSpendsToken: true},
			want: Refused, detail: "1008. A new one then worked." + fails,
		},
		scenario{name: "nothing works", options: channel.Options{Down: channel.Impairment{Loss: 1}}, want: NotSettled})
}

func TestHourlyClose(t *testing.T) {
	tellApart(t, func(ctx context.Context, p *prober) Finding { return p.hourlyClose(ctx) },
		scenario{name: "never", options: channel.Options{IdleTimeout: time.Minute}, want: NotSeen, detail: "1h10m"},
		scenario{
			name: "bye", fault: func(s *channel.Session) { s.Bye() },
			want: HungUp, detail: "status 1000. The session resumed",
		},
		scenario{name: "ended", fault: func(s *channel.Session) { s.Close("") }, want: Ended},
		scenario{name: "black hole", fault: func(s *channel.Session) { s.BlackHole() }, want: NotSettled})
}

func TestPauses(t *testing.T) {
	afterASession := func(ctx context.Context, p *prober) Finding {
		p.inSession(ctx, p.pings)
		return p.pausesSeen()
	}
	tellApart(t, afterASession,
		scenario{name: "none", options: channel.Options{OddFrames: -1}, want: NotSettled},
		scenario{name: "both", options: channel.Options{OddFrames: 1}, want: Seen, detail: "1 pause_publication and 1"})
}

func TestHugeMessages(t *testing.T) {
	afterAWatch := func(ctx context.Context, p *prober) Finding {
		p.hourlyClose(ctx)
		return p.messagesSeen()
	}
	tellApart(t, afterAWatch,
		scenario{name: "none", want: NotSeen},
		scenario{name: "one", fault: func(s *channel.Session) { s.SendRaw(make([]byte, 2<<20)) }, want: Seen})
}
