package datachannel_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

var awayPolicies = map[string]channel.AwayPolicy{
	"pause": channel.PauseAgent, "drop": channel.DropFrames, "keep": channel.KeepFrames,
}

func TestATransferSurvivesTheLossOfItsWebsocket(t *testing.T) {
	t.Parallel()
	for fault, cause := range map[string]func(*channel.Session) bool{
		"bye": (*channel.Session).Bye, "reset": (*channel.Session).Reset, "black hole": (*channel.Session).BlackHole,
	} {
		for policy, away := range awayPolicies {
			for direction, size := range map[string]int{"upload": 4 << 20, "download": 512 << 10} {
				t.Run(fault+"/"+policy+"/"+direction, func(t *testing.T) {
					onFakeTime(t, channel.Options{Away: away}, func(t *testing.T, r *rig) {
						r.config.FrameSize = 16384
						conn := r.dial()
						r.exchange(conn)
						var wait func()
						if direction == "upload" {
							wait = transfer(t, conn, r.peer, size)
						} else {
							wait = transfer(t, r.peer, conn, size)
						}
						time.Sleep(150 * time.Millisecond)
						cut := time.Now()
						cause(r.session)
						wait()
						r.exchange(conn)
						if len(r.resumeTimes) != 1 || r.resumeTimes[0].Sub(cut) > 30*time.Second {
							t.Errorf("cut at %v, resumed at %v", cut, r.resumeTimes)
						}
					})
				})
			}
		}
	}
}

func TestResumeKeepsTryingAtMostThreeSecondsApart(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		r.exchange(conn)
		r.resumeFails.Store(true)
		time.AfterFunc(30*time.Second, func() { r.resumeFails.Store(false) })
		last := time.Now()
		r.session.Reset()
		r.exchange(conn)
		if first := r.resumeTimes[0].Sub(last); first > rtt || len(r.resumeTimes) > 30 {
			t.Errorf("first attempt after %v, %d in all", first, len(r.resumeTimes))
		}
		for _, attempt := range r.resumeTimes {
			if attempt.Sub(last) > 3*time.Second {
				t.Errorf("attempts %v apart", attempt.Sub(last))
			}
			last = attempt
		}
	})
}

func TestWhatCannotBeCuredEndsInBoundedTimeWithItsCause(t *testing.T) {
	const timeout = 10 * time.Minute
	for name, test := range map[string]struct {
		cause func(*rig, *datachannel.Conn)
		after time.Duration
		want  string
	}{
		"API down": {func(r *rig, _ *datachannel.Conn) {
			r.resumeFails.Store(true)
			r.session.Reset()
		}, timeout, "no resume within 10m0s: the API is down"},
		"session gone": {func(r *rig, _ *datachannel.Conn) {
			r.session.BlackHole()
			r.session.Close("")
			r.session.Reset()
		}, 0, "cannot be resumed"},
		"agent gone, behind a gap": {func(r *rig, conn *datachannel.Conn) {
			_ = conn.Sync()
			r.session.Impair(channel.Impairment{}, channel.Impairment{Loss: 0.5})
			_, _ = r.peer.Write(make([]byte, 50<<10))
			time.Sleep(100 * time.Millisecond)
			r.session.Vanish(false)
		}, timeout, "the agent has not answered"},
		"every websocket dies young": {func(r *rig, conn *datachannel.Conn) {
			r.session.Vanish(false)
			go func() {
				for r.terminations.Load() == 0 {
					r.session.Reset()
					time.Sleep(700 * time.Millisecond)
				}
			}()
			r.t.Cleanup(func() { _ = conn.Close(); time.Sleep(time.Second) })
		}, timeout - time.Minute, "no resume within"},
		"closed while the agent is away": {func(r *rig, _ *datachannel.Conn) {
			r.session.Pause()
			time.Sleep(5 * time.Second)
			r.session.Close("")
		}, 0, "the agent was away"},
		"closed with a reason after a resume": {func(r *rig, _ *datachannel.Conn) {
			r.session.Reset()
			time.Sleep(time.Second)
			r.session.Close("because")
		}, 0, "because"},
		"agent gone, announced": {func(r *rig, _ *datachannel.Conn) {
			r.session.Vanish(true)
		}, timeout, "the agent has not answered for 10m0s"},
		"agent gone, unannounced": {func(r *rig, conn *datachannel.Conn) {
			r.session.Vanish(false)
			_, _ = conn.Write([]byte("anyone?"))
		}, timeout, "the agent has not answered for 10m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
				conn := r.dial()
				r.exchange(conn)
				start := time.Now()
				test.cause(r, conn)
				err := readError(conn)
				if !errors.Is(err, datachannel.ErrIncomplete) || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want %q", err, test.want)
				}
				if took := time.Since(start); took < test.after || took > test.after+90*time.Second {
					t.Errorf("ended after %v, not %v", took, test.after)
				}
			})
		})
	}
}

func TestALostTailIsNeverACleanEnd(t *testing.T) {
	// The destination closes this long after the resume, with the agent still resending.
	for _, closeAfter := range []time.Duration{0, 10 * time.Second} {
		onFakeTime(t, channel.Options{Away: channel.DropFrames}, func(t *testing.T, r *rig) {
			conn := r.dial()
			r.exchange(conn)
			r.resumeFails.Store(true)
			r.session.Reset()
			const size = 300 << 10
			_, _ = r.peer.Write(make([]byte, size))
			time.Sleep(time.Second)
			r.resumeFails.Store(false)
			for !r.session.Stats().Attached {
				time.Sleep(rtt)
			}
			time.AfterFunc(closeAfter, func() { _ = r.peer.Close() })
			if got, err := io.ReadAll(conn); len(got) >= size || !errors.Is(err, datachannel.ErrIncomplete) {
				t.Errorf("closing after %v: %d bytes, then %v", closeAfter, len(got), err)
			}
		})
	}
}

func TestAnEndWellAfterAResumeIsClean(t *testing.T) {
	for name, busy := range map[string]bool{"idle": false, "downloading": true} {
		onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
			conn := r.dial()
			r.exchange(conn)
			r.session.Bye()
			time.Sleep(time.Second)
			if busy {
				transfer(t, r.peer, conn, 4<<20)()
			} else {
				time.Sleep(5 * time.Second)
			}
			_ = r.peer.Close()
			if err := readError(conn); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}

func TestPingsKeepAnIdleConnectionThroughAMiddlebox(t *testing.T) {
	onFakeTime(t, channel.Options{IdleCut: 45 * time.Second}, func(t *testing.T, r *rig) {
		conn := r.dial()
		r.exchange(conn)
		time.Sleep(time.Second)
		before := r.session.Stats().Up
		time.Sleep(30 * time.Minute)
		if stats := r.session.Stats(); stats.Sockets != 1 || stats.Up != before {
			t.Errorf("cut, or kept busy with filler: %+v", stats)
		}
		r.exchange(conn)
	})
}

func TestAPauseInMidUpload(t *testing.T) {
	for _, announced := range []bool{true, false} {
		onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
			r.config.FrameSize = 16384
			conn := r.dial()
			r.exchange(conn)
			wait := transfer(t, conn, r.peer, 8<<20)
			time.Sleep(200 * time.Millisecond)
			r.session.Pause()
			time.Sleep(time.Second)
			before := r.session.Stats().Up.Frames
			time.Sleep(time.Minute)
			if sent := r.session.Stats().Up.Frames - before; sent < 55 || sent > 61 {
				t.Errorf("%d frames in a minute's pause", sent)
			}
			r.session.Unpause(announced)
			start := time.Now()
			wait()
			if time.Since(start) > 3*time.Second {
				t.Errorf("the rest took %v", time.Since(start))
			}
		})
	}
}

func TestSyncWaitsForTheAgentNotJustTheService(t *testing.T) {
	for name, spoil := range map[string]func(*rig, *datachannel.Conn){
		"paused": func(r *rig, _ *datachannel.Conn) { r.session.Pause() },
		"a flag is lost": func(r *rig, conn *datachannel.Conn) {
			r.session.Impair(channel.Impairment{Loss: 1}, channel.Impairment{})
			_ = conn.Disconnect()
		},
	} {
		onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
			conn := r.dial()
			r.exchange(conn)
			spoil(r, conn)
			_ = conn.SetWriteDeadline(time.Now().Add(time.Minute))
			if err := conn.Sync(); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}

func TestAnIdleStreamOutlivesAPauseThatEndsUnannounced(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(_ *testing.T, r *rig) {
		conn := r.dial()
		r.exchange(conn)
		r.session.Pause()
		time.Sleep(time.Minute)
		r.session.Unpause(false)
		time.Sleep(time.Hour)
		r.exchange(conn)
	})
}

func TestADestinationThatStopsReadingHoldsTheUploadBack(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		want := randomBytes(1, 8<<20)
		go func() { _, _ = conn.Write(want) }()
		time.Sleep(5 * time.Minute)
		got := make([]byte, len(want))
		if _, err := io.ReadFull(r.peer, got); err != nil || string(got) != string(want) {
			t.Errorf("the data was harmed: %v", err)
		}
	})
}

func TestWritingEverythingBeforeReadingDoesNotDeadlock(t *testing.T) {
	t.Parallel()
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		conn := r.dial()
		go func() { _, _ = io.Copy(r.peer, r.peer) }()
		want := randomBytes(1, 8<<20)
		got := make([]byte, len(want))
		_, err := conn.Write(want)
		if err == nil {
			_, err = io.ReadFull(conn, got)
		}
		if err != nil || string(got) != string(want) {
			t.Errorf("the echo was harmed: %v", err)
		}
	})
}

func TestSoak(t *testing.T) {
	t.Parallel()
	const batches, sessionsPerBatch = 4, 250
	for batch := range uint64(batches) {
		t.Run(fmt.Sprint(batch), func(t *testing.T) {
			t.Parallel()
			for seed := batch * sessionsPerBatch; seed < (batch+1)*sessionsPerBatch; seed++ {
				soak(t, seed)
				if t.Failed() {
					t.Fatalf("seed %d", seed)
				}
			}
		})
	}
}

func soak(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	upTo := func(d time.Duration) time.Duration { return time.Duration(1 + random.Int64N(int64(d))) }
	impairment := func() channel.Impairment {
		severity := float64(random.IntN(3)) * 0.05
		return channel.Impairment{
			Loss:      severity * random.Float64(),
			Duplicate: severity,
			Reorder:   severity * random.Float64(),
		}
	}
	options := channel.Options{
		Seed: seed, RTT: upTo(200 * time.Millisecond), Away: channel.AwayPolicy(random.IntN(2)),
		Up: impairment(), Down: impairment(),
		MaxPayload: []int{0, 0, 1024, 8192}[random.IntN(4)], Oversize: channel.OversizePolicy(random.IntN(2)),
	}
	onFakeTime(t, options, func(t *testing.T, r *rig) {
		r.config.FrameSize = 16384
		conn := r.dial()
		up := transfer(t, conn, r.peer, 1+random.IntN(80<<10))
		down := transfer(t, r.peer, conn, 1+random.IntN(40<<10))
		for range 1 + random.IntN(5) {
			time.Sleep(upTo(150 * time.Millisecond))
			switch random.IntN(5) {
			case 0:
				r.session.Bye()
			case 1:
				r.session.Reset()
			case 2:
				r.session.BlackHole()
			case 3:
				r.resumeFails.Store(true)
				r.session.Reset()
				time.Sleep(upTo(40 * time.Second))
				r.resumeFails.Store(false)
			case 4:
				r.session.Pause()
				time.Sleep(upTo(10 * time.Second))
				r.session.Unpause(random.IntN(2) == 0)
			}
		}
		up()
		down()
		r.exchange(conn) // any byte that came twice would spoil this
	})
}
