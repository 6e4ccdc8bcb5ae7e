package stdio

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/test/memsession"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

const sshVersion = "SSH-2.0-x\r\n"

// streamsFor returns streams whose stdin holds input.
func streamsFor(t *testing.T, input string, stdout io.Writer) *Streams {
	s := &Streams{input: newReadAhead(t.Context().Done()), output: output{to: stdout}}
	go s.input.fill(strings.NewReader(input))
	t.Cleanup(func() { time.Sleep(time.Second) }) // lets the relay's goroutines end
	return s
}

func discard(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func TestWhenSilenceIsTheEnd(t *testing.T) {
	for name, c := range map[string]struct {
		input, greeting string
		replyWait       time.Duration
		after           time.Duration
		fails           bool
	}{
		"by default":          {"query", "row", 0, 5 * time.Second, true},
		"at the user's word":  {"query", "row", 2 * time.Second, 2 * time.Second, false},
		"for an SSH client":   {sshVersion, sshVersion, 0, sshReplyWait, false},
		"for a probe of sshd": {"", sshVersion, 0, 5 * time.Second, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, start := streamsFor(t, c.input, io.Discard), time.Now()
			s.ReplyWait = c.replyWait
			stream, _ := memsession.Dial(t, channel.SessionSpec{}, func(conn net.Conn) {
				_, _ = io.WriteString(conn, c.greeting)
				discard(conn)
			})
			err := s.Relay(t.Context(), stream)
			_, silent := errors.AsType[*relay.SilenceError](err)
			if silent != c.fails || !silent && err != nil || time.Since(start).Truncate(time.Second) > c.after+time.Second/2 ||
				time.Since(start) < c.after {
				t.Errorf("%s: %v after %v", name, err, time.Since(start))
			}
		})
	}
}

func TestASlowServerThatTalksGetsAllOfAnUpload(t *testing.T) {
	const size = 3_000_000
	synctest.Test(t, func(t *testing.T) {
		s, got := streamsFor(t, strings.Repeat("x", size), io.Discard), make(chan int, 1)
		stream, _ := memsession.Dial(t, channel.SessionSpec{}, func(conn net.Conn) {
			got <- memsession.ReadSlowly(conn, size, 100_000, true)
		})
		err := errors.Join(s.Relay(t.Context(), stream), stream.Close())
		if n := <-got; n != size || err != nil {
			t.Errorf("the server got %d bytes: %v", n, err)
		}
	})
}

func TestTheAgentsOutageIsNotTheServersSilence(t *testing.T) {
	const half = 10 << 10
	for _, outage := range []time.Duration{650 * time.Millisecond, 1500 * time.Millisecond, 5 * time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			var got bytes.Buffer
			s := streamsFor(t, "query", &got)
			s.ReplyWait = 700 * time.Millisecond
			cut := make(chan struct{})
			stream, session := memsession.Dial(t, channel.SessionSpec{}, func(conn net.Conn) {
				_, _ = conn.Write(make([]byte, half))
				<-cut
				_, _ = conn.Write(make([]byte, half))
				discard(conn)
			})
			time.AfterFunc(100*time.Millisecond, func() {
				session.CutAgent(outage, false)
				close(cut)
			})
			err := s.Relay(t.Context(), stream)
			// The agent does not come back from the longest.
			if whole := outage < time.Minute; (got.Len() == 2*half) != whole || (err == nil) != whole {
				t.Errorf("an outage of %v: %d bytes, then %v", outage, got.Len(), err)
			}
		})
	}
}

func TestOnlySSHsHangUpIsACleanEndAndItWaitsForNothing(t *testing.T) {
	for _, input := range []string{sshVersion, "query"} {
		for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGTERM} {
			synctest.Test(t, func(t *testing.T) {
				s := streamsFor(t, input, io.Discard)
				stream, session := memsession.Dial(t, channel.SessionSpec{}, discard)
				ctx, cancel := context.WithCancelCause(t.Context())
				time.AfterFunc(time.Second, func() { cancel(&SignalError{sig}) })
				session.BlackHole() // so that any wait for the far end would show
				start := time.Now()
				err := s.Relay(ctx, stream)
				if (err == nil) != (input == sshVersion && sig == syscall.SIGHUP) || time.Since(start) != time.Second {
					t.Errorf("%q, %v: %v after %v", input, sig, err, time.Since(start))
				}
			})
		}
	}
}

func TestAReaderThatLeavesMayCutTheReplyButNotTheInput(t *testing.T) {
	for size, want := range map[int]error{10: nil, 1 << 20: errReaderLeft} {
		synctest.Test(t, func(t *testing.T) {
			s := streamsFor(t, strings.Repeat("x", size), io.Discard)
			stream, _ := memsession.Dial(t, channel.SessionSpec{}, discard)
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			if err := s.Relay(ctx, stream); !errors.Is(err, want) {
				t.Errorf("%d bytes: %v", size, err)
			}
		})
	}
}

func TestAThousandCleanEnds(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		options := channel.Options{Seed: seed, RTT: time.Duration(random.IntN(400)) * time.Millisecond}
		up, down := random.IntN(2<<10), 1+random.IntN(2<<10)
		pause := time.Duration(random.IntN(4500)) * time.Millisecond
		synctest.Test(t, func(t *testing.T) {
			var got bytes.Buffer
			s := streamsFor(t, strings.Repeat("x", up), &got)
			stream, _ := memsession.Dial(t, channel.SessionSpec{Options: &options}, func(conn net.Conn) {
				_, _ = io.CopyN(io.Discard, conn, int64(up))
				time.Sleep(pause)
				_, _ = conn.Write(make([]byte, down))
			})
			if err := s.Relay(t.Context(), stream); err != nil || got.Len() != down {
				t.Errorf("seed %d: %d of %d bytes, then %v", seed, got.Len(), down, err)
			}
		})
	}
}
