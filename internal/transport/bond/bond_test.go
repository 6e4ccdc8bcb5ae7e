package bond

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

func TestSoak(t *testing.T) {
	bonds := 1000
	if testing.Short() {
		bonds = 50
	}
	var faults [losesTail + 1]int
	doubts := 0
	for seed := range uint64(bonds) {
		inWorld(t, echo, func(t *testing.T, w *world) {
			random := rand.New(rand.NewPCG(seed, 0))
			size := 1 + random.Int64N(100_000)
			if seed%50 == 0 {
				size += 2_000_000 // enough for several lanes
			}
			sent, _ := io.ReadAll(io.LimitReader(noise(byte(seed)), size))
			lanes := 1 + random.IntN(MaxLanes)
			writeSize := 100 + random.IntN(40_000)
			c := w.open(lanes)
			odds := 20 + random.IntN(200) + int(size/4000)
			w.set(func() {
				w.fault = func() fault {
					drawn := fault(random.IntN(odds))
					if drawn > losesTail {
						return noFault
					}
					faults[drawn]++
					return drawn
				}
			})

			w.running.Go(func() {
				_, _ = io.CopyBuffer(struct{ io.Writer }{c}, struct{ io.Reader }{bytes.NewReader(sent)}, make([]byte, writeSize))
				_ = c.CloseWrite()
			})
			must(t, c.SetReadDeadline(time.Now().Add(time.Hour)))
			got, err := io.ReadAll(c)
			if err != nil || !bytes.Equal(got, sent) {
				t.Fatalf("seed %d: got %d bytes of %d, %v", seed, len(got), len(sent), err)
			}
			// The daemon leaves once its own output has arrived, so its last acknowledgement may
			// be lost for good. Close then errs on the safe side.
			if c.Close() != nil {
				doubts++
			}
		})
	}
	if doubts > bonds/10 {
		t.Errorf("%d closes doubted what had been delivered", doubts)
	}
	for kind, count := range faults {
		if count < bonds/20 {
			t.Errorf("fault %d came only %d times", kind, count)
		}
	}
}

func wantSessions(t *testing.T, w *world, wantStarted, wantOpen int) {
	t.Helper()
	if started, open := w.count(); started != wantStarted || open != wantOpen {
		t.Errorf("%d sessions were started and %d are open, want %d and %d", started, open, wantStarted, wantOpen)
	}
}

func TestLanesComeWithABacklogAndGoWhenIdle(t *testing.T) {
	const size = 20_000_000
	sendOnRequest := func(conn *memnet.Conn) {
		for _, length := range []int64{200_000, size} {
			_, _ = conn.Read(make([]byte, 1))
			_, _ = io.CopyN(conn, noise(0), length)
		}
		echo(conn)
	}
	inWorld(t, sendOnRequest, func(t *testing.T, w *world) {
		c := w.open(MaxLanes)
		fetch := func(length int64) {
			_, _ = c.Write([]byte{0})
			_, err := io.CopyN(io.Discard, c, length)
			must(t, err)
			time.Sleep(time.Second)
		}
		fetch(200_000)
		wantSessions(t, w, 1, 1)
		fetch(size)
		wantSessions(t, w, MaxLanes, MaxLanes)
		time.Sleep(unusedLife)
		wantSessions(t, w, MaxLanes, 1)

		w.set(func() {
			w.fault = func() fault {
				t.Error("an idle bond sent something")
				return noFault
			}
		})
		time.Sleep(time.Hour)
		w.set(func() { w.fault = nil })
		wantEcho(t, c)
	})
}

func TestAShortTransferGetsFewLanes(t *testing.T) {
	const size = 3_000_000
	send := func(conn *memnet.Conn) {
		_, _ = io.CopyN(conn, noise(0), size)
		echo(conn)
	}
	inWorld(t, send, func(t *testing.T, w *world) {
		_, err := io.CopyN(io.Discard, w.open(MaxLanes), size)
		must(t, err)
		time.Sleep(time.Second)
		wantSessions(t, w, fewLanes, fewLanes)
	})
}

func TestLanesThatBringNothingAreGivenUp(t *testing.T) {
	inWorld(t, flood, func(t *testing.T, w *world) {
		w.sharedLink = true
		readFor(t, w.open(MaxLanes), noise(0), 10*time.Second)
		wantSessions(t, w, fewLanes, 1)
	})
}

func TestASlowReaderGetsNoLanesAndFillsNoMemory(t *testing.T) {
	inWorld(t, flood, func(t *testing.T, w *world) {
		c := w.open(1)
		time.Sleep(time.Minute)
		wantSessions(t, w, 1, 1)
		c.mu.Lock()
		held := c.machine.in.next
		c.mu.Unlock()
		if held != maxWindow {
			t.Errorf("%d bytes are held", held)
		}
		readFor(t, c, noise(0), time.Second)
	})
}

func TestFullSpeedSoonAfterAnOutage(t *testing.T) {
	inWorld(t, flood, func(t *testing.T, w *world) {
		c := w.open(MaxLanes)
		want := noise(0)
		readFor(t, c, want, 2500*time.Millisecond)
		before := readFor(t, c, want, 500*time.Millisecond)
		w.set(func() {
			w.fault = func() fault { return stallsForGood }
			w.dialErr = io.ErrNoProgress
		})
		readFor(t, c, want, 2*time.Second)
		w.set(func() {
			w.fault = nil
			w.dialErr = nil
		})
		readFor(t, c, want, 3500*time.Millisecond)
		if after := readFor(t, c, want, 500*time.Millisecond); before < 12 || after < 0.9*before {
			t.Errorf("%.1f MB/s before, and %.1f after", before, after)
		}
	})
}

func TestABondThatCannotGoOnNeverEndsCleanly(t *testing.T) {
	for name, test := range map[string]struct {
		dialErr error
		within  time.Duration
		want    string
	}{
		"no permission":   {errDenied, 5 * time.Second, "denied"},
		"a closed socket": {net.ErrClosed, testResume + time.Second, "no working session"},
		"no network":      {io.EOF, testResume + time.Second, "no working session for 10m0s"},
	} {
		inWorld(t, echo, func(t *testing.T, w *world) {
			c := w.open(MaxLanes)
			w.set(func() { w.dialErr = test.dialErr })
			w.endSessions(nil)
			must(t, c.SetReadDeadline(time.Now().Add(test.within)))
			_, err := c.Read(make([]byte, 1))
			if _, broken := errors.AsType[*BrokenError](err); !broken || errors.Is(err, io.EOF) {
				t.Fatalf("%s: got %v", name, err)
			}
			wantText(t, err, test.want)
			time.Sleep(testResume + time.Second)
			if left := w.server.bondCount.Load(); left != 0 {
				t.Errorf("%s: the daemon still has %d bonds", name, left)
			}
		})
	}
}

func wantText(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %v, want %q", got, want)
	}
}

func TestADestinationsResetIsNoEnd(t *testing.T) {
	reset := func(conn *memnet.Conn) {
		_, _ = io.WriteString(conn, "half")
		time.Sleep(time.Second)
		_ = conn.Reset()
	}
	inWorld(t, reset, func(t *testing.T, w *world) {
		got, err := io.ReadAll(w.open(1))
		wantText(t, string(got), "half")
		wantText(t, err, "lost its destination")
	})
}

func TestCloseDeliversAndFreesTheDaemon(t *testing.T) {
	const size = 3_000_000
	received := int64(0)
	count := func(conn *memnet.Conn) { received, _ = io.Copy(io.Discard, conn) }
	inWorld(t, count, func(t *testing.T, w *world) {
		c := w.open(MaxLanes)
		_, err := io.CopyN(c, noise(0), size)
		must(t, errors.Join(err, c.Close()))
		time.Sleep(time.Second)
		if _, open := w.count(); open != 0 || w.server.bondCount.Load() != 0 {
			t.Errorf("%d sessions and %d bonds are left", open, w.server.bondCount.Load())
		}
	})
	if received != size {
		t.Errorf("%d bytes arrived", received)
	}
}
