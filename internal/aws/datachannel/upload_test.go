package datachannel_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// upload returns what an upload of size bytes cost, on fake time.
func upload(t *testing.T, options channel.Options, frameSize, size int) (took time.Duration, stats channel.Stats) {
	onFakeTime(t, options, func(t *testing.T, r *rig) {
		r.config.FrameSize = frameSize
		conn := r.dial()
		r.exchange(conn)
		start := time.Now()
		transfer(t, conn, r.peer, size)()
		took = time.Since(start)
		stats = r.session.Stats()
	})
	return took, stats
}

func TestLargeFramesAreTheDefaultOnlyForSSH(t *testing.T) {
	for opening, want := range map[[2]string]int{
		{"SSH-2.0-x\r\n"}: 16384, {"SS", "H-2.0"}: 16384, {"PUT /"}: 1024, {"x", "SSH-"}: 1024,
	} {
		onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
			conn := r.dial()
			go func() { _, _ = io.Copy(io.Discard, r.peer) }()
			for _, part := range append(opening[:], string(make([]byte, 1<<20))) {
				_, _ = io.WriteString(conn, part)
			}
			if stats := r.session.Stats(); stats.LargestPayload != want || want == 1024 && stats.PeakFrameRate > 800 {
				t.Errorf("%q: %+v", opening, stats)
			}
		})
	}
}

func TestAnUploadBacksOffFromAServiceThatPolicesItsRate(t *testing.T) {
	t.Parallel()
	const size = 8_000_000
	// This is how long 1 KiB frames take at the most that is ever sent of them.
	const small = time.Second * size / (950 * 1024)
	for name, penalty := range map[string]channel.Penalty{
		"slow": channel.SlowDown, "drop": channel.DropExcess, "pause": channel.PauseClient, "close": channel.CloseSocket,
	} {
		for _, burst := range []int{64 << 10, 1_100_000} {
			t.Run(fmt.Sprint(name, burst), func(t *testing.T) {
				limit := channel.RateLimit{BytesPerSecond: 1_100_000, Burst: burst, Penalty: penalty}
				took, stats := upload(t, channel.Options{RateLimit: limit}, 16384, size)
				if took > small*12/10 || stats.Up.Bytes > size*3/2 || stats.OverLimit == 0 {
					t.Errorf("took %v against %v; %+v", took, small, stats)
				}
			})
		}
	}
}

func TestAnUploadReachesFullSpeed(t *testing.T) {
	if took, _ := upload(t, channel.Options{}, 16384, 20<<20); took > 2*time.Second {
		t.Errorf("took %v", took)
	}
}

func TestLittleQueuesForASlowDestination(t *testing.T) {
	for _, rate := range []int{200_000, 3_000_000} {
		onFakeTime(t, channel.Options{SendBuffer: -1}, func(t *testing.T, r *rig) {
			r.config.FrameSize = 16384
			conn := r.dial()
			r.exchange(conn)
			size := 3 * rate
			start := time.Now()
			go func() { _, _ = conn.Write(make([]byte, size)) }()
			_, err := io.CopyN(io.Discard, slowReader{r.peer, rate}, int64(size))
			if stats := r.session.Stats(); err != nil || stats.PeakBacklog > 640<<10 || time.Since(start) > 4*time.Second {
				t.Errorf("at %d: %v after %v; %+v", rate, err, time.Since(start), stats)
			}
		})
	}
}

func TestASessionThatEndsDuringAFastUploadSaysSo(t *testing.T) {
	limit := channel.RateLimit{BytesPerSecond: 2_000_000, Penalty: channel.EndSession}
	for name, test := range map[string]struct {
		limit     channel.RateLimit
		frameSize int
		end       func(*channel.Session)
		blamed    bool
	}{
		"policed": {limit, 16384, func(*channel.Session) {}, true},
		"gone on resuming": {channel.RateLimit{}, 16384, func(s *channel.Session) {
			s.Reset()
			s.Close("")
		}, true},
		"at the official pace": {limit, 0, func(s *channel.Session) { s.Close("because") }, false},
	} {
		onFakeTime(t, channel.Options{RateLimit: test.limit}, func(t *testing.T, r *rig) {
			var told atomic.Bool
			r.config.FrameSize = test.frameSize
			r.on(datachannel.FastUploadEnded, func() { told.Store(true) })
			conn := r.dial()
			r.exchange(conn)
			go func() { _, _ = io.Copy(io.Discard, r.peer) }()
			time.AfterFunc(time.Second, func() { test.end(r.session) })
			_, err := conn.Write(make([]byte, 20<<20))
			_, blamed := errors.AsType[*datachannel.FastUploadError](err)
			if blamed != test.blamed || told.Load() != blamed || !errors.Is(err, datachannel.ErrIncomplete) {
				t.Errorf("%s: told %v; %v", name, told.Load(), err)
			}
		})
	}
}

func TestAFrameThatTheAgentDoublesIsNotBlamedOnThePace(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		r.config.FrameSize = 16384
		r.on(datachannel.FastUploadEnded, func() { t.Error("the pace was blamed") })
		conn := r.dial()
		r.exchange(conn)
		data := randomBytes(1, 20<<20)
		go func() {
			// Like sshd, this server hangs up at the first wrong byte.
			defer func() { _ = r.peer.Close() }()
			got := make([]byte, 1024)
			for want := range slices.Chunk(data, len(got)) {
				if _, err := io.ReadFull(r.peer, got); err != nil || !bytes.Equal(got, want) {
					return
				}
			}
		}()
		time.AfterFunc(time.Second, func() { r.session.DoubleFrame(200 * time.Millisecond) })
		_, err := conn.Write(data)
		if !errors.Is(err, datachannel.ErrIncomplete) || !strings.Contains(err.Error(), "delivered a frame twice") {
			t.Errorf("got %v", err)
		}
	})
}
