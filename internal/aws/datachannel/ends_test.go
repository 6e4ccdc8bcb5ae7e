package datachannel_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// slowReader reads at most rate bytes a second.
type slowReader struct {
	io.Reader
	rate int
}

func (s slowReader) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p[:min(len(p), 16<<10)])
	time.Sleep(time.Duration(n) * time.Second / time.Duration(s.rate))
	return n, err
}

// serve has the destination send data and close.
func (r *rig) serve(data []byte) {
	go func() {
		_, _ = r.peer.Write(data)
		_ = r.peer.Close()
	}()
}

func TestASlowReaderGetsEverything(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		want := randomBytes(1, 10<<20)
		r.serve(want)
		if got, err := io.ReadAll(slowReader{r.dial(), 200_000}); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%d of %d bytes, then %v", len(got), len(want), err)
		}
	})
}

func TestATailLostInTheAgentsOutageIsAnError(t *testing.T) {
	const size = 200 << 10 // which the agent sends in 200 ms
	const ms = time.Millisecond
	losses := 0
	for _, roundTrip := range []time.Duration{ms, 30 * ms, 250 * ms} {
		for _, before := range []time.Duration{2 * ms, 20 * ms, 35 * ms, 150 * ms} {
			for _, outage := range []struct {
				length    time.Duration
				announced bool
			}{{500 * ms, false}, {500 * ms, true}, {1200 * ms, false}, {5 * time.Second, true}} {
				onFakeTime(t, channel.Options{RTT: roundTrip}, func(t *testing.T, r *rig) {
					conn := r.dial()
					r.exchange(conn)
					r.serve(make([]byte, size))
					time.Sleep(200*ms - before)
					r.session.CutAgent(outage.length, outage.announced)
					got, err := io.ReadAll(conn)
					if len(got) == size {
						return
					}
					losses++
					if !errors.Is(err, datachannel.ErrIncomplete) {
						t.Errorf("round trip %v, outage %v from %v before the end: %d bytes missing, then %v",
							roundTrip, outage, before, size-len(got), err)
					}
				})
			}
		}
	}
	if losses < 20 {
		t.Errorf("only %d tails were lost", losses)
	}
}

// slowLink is a network that is slower than the agent.
type slowLink struct{ net.Conn }

func (l slowLink) Read(p []byte) (int, error) { return slowReader{l.Conn, 200_000}.Read(p) }

func TestATailLostBehindASlowNetworkIsAnError(t *testing.T) {
	onFakeTime(t, channel.Options{}, func(t *testing.T, r *rig) {
		dial := r.config.Transport.DialContext
		r.config.Transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			return slowLink{conn}, err
		}
		const size = 2 << 20
		r.serve(make([]byte, size))
		if got, err := io.ReadAll(r.dial()); len(got) == size || !errors.Is(err, datachannel.ErrIncomplete) {
			t.Errorf("%d bytes, then %v", len(got), err)
		}
	})
}

func TestAThousandCleanEnds(t *testing.T) {
	t.Parallel()
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		options := channel.Options{Seed: seed, RTT: time.Duration(1+random.IntN(400)) * time.Millisecond}
		size := 1 + random.IntN(20<<10)
		if seed%200 == 0 {
			// Far away, the agent falls ever further behind with the acknowledgements that it missed.
			options.RTT = 400 * time.Millisecond
			options.MissedAcks = 0.01
			size = 2 << 20
		}
		onFakeTime(t, options, func(t *testing.T, r *rig) {
			conn := r.dial()
			r.exchange(conn)
			time.Sleep(time.Duration(random.IntN(3)) * 2 * time.Second)
			r.serve(make([]byte, size))
			time.Sleep(time.Duration(random.IntN(3)) * 2 * time.Second)
			if got, err := io.ReadAll(conn); len(got) != size || err != nil {
				t.Errorf("seed %d: %d of %d bytes, then %v", seed, len(got), size, err)
			}
		})
	}
}

func TestARawUploadLeavesNoBacklogToBeDoubled(t *testing.T) {
	t.Parallel()
	// The official plugin's pace is below both of these.
	for _, rate := range []int{850_000, 3_000_000} {
		for _, cutAfter := range []time.Duration{505 * time.Millisecond, 1234 * time.Millisecond} {
			onFakeTime(t, channel.Options{SendBuffer: -1}, func(t *testing.T, r *rig) {
				conn := r.dial()
				r.exchange(conn)
				want := randomBytes(1, 4<<20)
				go func() {
					_, _ = conn.Write(want)
					_ = conn.Close()
				}()
				time.AfterFunc(cutAfter, func() { r.session.CutAgent(500*time.Millisecond, false) })
				if got, _ := io.ReadAll(slowReader{r.peer, rate}); !bytes.Equal(got, want) {
					t.Errorf("read at %d, cut after %v: %d bytes for %d", rate, cutAfter, len(got), len(want))
				}
			})
		}
	}
}
