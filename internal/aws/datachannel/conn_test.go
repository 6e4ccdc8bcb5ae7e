package datachannel_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

func TestBothDirectionsAtOnceThenACleanEnd(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		up := transfer(t, conn, r.peer, 3<<20)
		down := transfer(t, r.peer, conn, 1<<20)
		up()
		down()
		if err := conn.Sync(); err != nil {
			t.Fatal(err)
		}
		_ = r.peer.Close()
		if n, err := conn.Read(make([]byte, 1)); n != 0 || !errors.Is(err, io.EOF) {
			t.Errorf("read %d, %v", n, err)
		}
		if _, err := conn.Write([]byte("x")); err == nil {
			t.Error("a write after the end succeeded")
		}
	})
}

func TestEarlyDataIsNotLost(t *testing.T) {
	for name, test := range map[string]struct {
		options     channel.Options
		request     string
		serverFirst bool
	}{
		"server first":            {channel.Options{EarlyLoss: 200 * time.Millisecond}, "hello", true},
		"client first":            {channel.Options{EarlyLoss: 200 * time.Millisecond}, "GET /", false},
		"client first, slow dial": {channel.Options{DialDelay: 2 * time.Second}, "GET /", false},
		"ssh, overloaded agent":   {channel.Options{EarlyLoss: 2 * time.Second}, "SSH-2.0-x\r\n", true},
		"ssh, silent server":      {channel.Options{}, "SSH-2.0-x\r\n", false},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, test.options, func(t *testing.T, r *rig) {
				if test.serverFirst {
					_, _ = r.peer.Write([]byte("banner"))
				}
				_, _ = r.dial().Write([]byte(test.request))
				got := make([]byte, len(test.request))
				_ = r.peer.SetReadDeadline(time.Now().Add(5 * time.Second))
				if _, err := io.ReadFull(r.peer, got); err != nil || string(got) != test.request {
					t.Errorf("got %q, %v; %+v", got, err, r.session.Stats())
				}
			})
		})
	}
}

func TestTheServersFirstDataLiftsTheHold(t *testing.T) {
	onFakeTime(t, channel.Options{OddFrames: -1}, func(t *testing.T, r *rig) {
		_, _ = r.peer.Write([]byte("banner"))
		conn := r.dial()
		start := time.Now()
		transfer(t, conn, r.peer, 10)()
		if took := time.Since(start); took > 2*rtt {
			t.Errorf("the first bytes took %v", took)
		}
	})
}

func TestOddFramesBeforeTheHandshakeCostNoTime(t *testing.T) {
	for seed := range uint64(20) {
		onFakeTime(t, channel.Options{Seed: seed, OddFrames: 0.7}, func(t *testing.T, r *rig) {
			start := time.Now()
			conn := r.dial()
			if took := time.Since(start); took > 4*rtt {
				t.Errorf("seed %d: the handshake took %v", seed, took)
			}
			r.session.SendRaw([]byte("junk"))
			r.exchange(conn)
		})
	}
}

func TestMissedAcknowledgementsAreRepeated(t *testing.T) {
	options := channel.Options{MissedAcks: 0.5, Down: channel.Impairment{Loss: 0.05}}
	onFakeTime(t, options, func(t *testing.T, r *rig) {
		transfer(t, r.peer, r.dial(), 200<<10)()
	})
}

func TestDeadlines(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		start := time.Now()
		_ = conn.SetReadDeadline(start.Add(time.Hour))
		time.AfterFunc(time.Second, func() { _ = conn.SetReadDeadline(start.Add(2 * time.Second)) })
		_, err := conn.Read(make([]byte, 1))
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != 2*time.Second {
			t.Errorf("read ended after %v with %v", time.Since(start), err)
		}

		// Nobody reads at the far end, so this fills every buffer.
		data := randomBytes(1, 16<<20)
		_ = conn.SetWriteDeadline(time.Now().Add(5 * time.Second))
		n, err := conn.Write(data)
		if !errors.Is(err, os.ErrDeadlineExceeded) || n == 0 || n > 3<<20 {
			t.Fatalf("wrote %d, %v", n, err)
		}
		got := make([]byte, n)
		if _, err := io.ReadFull(r.peer, got); err != nil || string(got) != string(data[:n]) {
			t.Errorf("what Write accepted did not arrive: %v", err)
		}
		_ = conn.SetDeadline(time.Time{})
		r.exchange(conn)
	})
}

func TestCloseDeliversThenEndsTheSessionOnce(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		blocked := make(chan error)
		received := make(chan []byte)
		go func() { blocked <- readError(conn) }()
		go func() { all, _ := io.ReadAll(r.peer); received <- all }()
		data := randomBytes(1, 1<<20)
		_, _ = conn.Write(data)
		if err := errors.Join(conn.Close(), conn.Close()); err != nil {
			t.Error(err)
		}
		if err := <-blocked; !errors.Is(err, net.ErrClosed) {
			t.Errorf("the blocked read got %v", err)
		}
		if got := <-received; string(got) != string(data) || r.terminations.Load() != 1 {
			t.Errorf("%d bytes arrived; %d terminations", len(got), r.terminations.Load())
		}
	})
}

func TestCloseUsesTheChannelWhenTheAPIIsDead(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		r.config.Terminate = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		conn := r.dial()
		r.exchange(conn)
		start := time.Now()
		if err := conn.Close(); err != nil || time.Since(start) > 1500*time.Millisecond {
			t.Errorf("Close took %v: %v", time.Since(start), err)
		}
		if ending := r.session.Stats().Ending; ending != channel.EndedByFlag {
			t.Errorf("the session's ending is %q", ending)
		}
	})
}

func TestCloseStraightAfterTheHandshakeIsNotLostAsEarlyData(t *testing.T) {
	onFakeTime(t, channel.Options{EarlyLoss: 100 * time.Millisecond}, func(t *testing.T, r *rig) {
		r.config.Terminate = nil
		if err := r.dial().Close(); err != nil || r.session.Stats().Ending != channel.EndedByFlag {
			t.Errorf("%v; %+v", err, r.session.Stats())
		}
	})
}

func TestCloseReportsWhatItCouldNotDeliver(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		r.exchange(conn)
		r.session.BlackHole()
		_, _ = conn.Write([]byte("lost"))
		start := time.Now()
		if err := conn.Close(); !errors.Is(err, datachannel.ErrIncomplete) || time.Since(start) > 3*time.Second {
			t.Errorf("Close took %v: %v", time.Since(start), err)
		}
	})
}

func TestEndsThatAreErrors(t *testing.T) {
	t.Run("refused port", func(t *testing.T) {
		onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
			r.refusePort.Store(true)
			if err := readError(r.dial()); !errors.Is(err, datachannel.ErrRefused) {
				t.Error(err)
			}
		})
	})
	for name, test := range map[string]struct {
		cause func(*rig, *datachannel.Conn)
		want  string
	}{
		"closed by AWS": {func(r *rig, _ *datachannel.Conn) {
			r.session.Close("idle too long")
		}, "AWS closed the session: idle too long"},
		"oversized": {func(r *rig, _ *datachannel.Conn) {
			r.session.SendRaw(make([]byte, 1<<20+1))
		}, "over the limit of 1 MiB"},
		"gap": {func(r *rig, _ *datachannel.Conn) {
			r.session.Impair(channel.Impairment{}, channel.Impairment{Loss: 0.5})
			_, _ = r.peer.Write(make([]byte, 300<<10))
			_ = r.peer.Close()
		}, "a frame was missing; the data may be incomplete"},
		"unacknowledged upload": {func(r *rig, conn *datachannel.Conn) {
			_ = conn.Sync()
			r.session.Impair(channel.Impairment{Loss: 1}, channel.Impairment{})
			_, _ = conn.Write([]byte("lost"))
			_ = r.peer.Close()
		}, "the last 4 bytes; the data may be incomplete"},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
				conn := r.dial()
				r.exchange(conn)
				test.cause(r, conn)
				if err := readError(conn); err == nil || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want %q", err, test.want)
				}
				time.Sleep(time.Second)
				if r.terminations.Load() != 1 {
					t.Error("the session was not terminated before Close")
				}
			})
		})
	}
}

func TestAFailedDialTerminatesTheSession(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*rig)
		want  string
	}{
		"plain text": {func(r *rig) { r.ticket.URL = "ws://example.com/?X-Amz-Signature=secret" }, "only wss is allowed"},
		"malformed":  {func(r *rig) { r.ticket.URL = "wss://\x00/?secret" }, "malformed"},
		"wrong path": {
			func(r *rig) { r.ticket.URL = "ws://127.0.0.1/elsewhere?secret" },
			"refused the websocket with HTTP 4",
		},
		"frame size":  {func(r *rig) { r.config.FrameSize = 1 << 20 }, "frame size"},
		"absent peer": {func(r *rig) { r.session.Vanish(true) }, "deadline exceeded"},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
				test.spoil(r)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				_, err := datachannel.Dial(ctx, r.ticket, r.config)
				if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret") {
					t.Errorf("got %v, want %q", err, test.want)
				}
				if r.terminations.Load() != 1 {
					t.Errorf("%d terminations", r.terminations.Load())
				}
			})
		})
	}
}

func TestCancellingDialInterruptsTheUpgrade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, channel.Options{RTT: time.Hour})
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		start := time.Now()
		_, err := datachannel.Dial(ctx, r.ticket, r.config)
		if !errors.Is(err, context.Canceled) || time.Since(start) != time.Second {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}
