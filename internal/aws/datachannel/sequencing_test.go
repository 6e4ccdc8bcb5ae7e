package datachannel

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line, parsed later, overrides it
	_ = flag.Set("rapid.nofailfile", "true")
	goleak.VerifyTestMain(m)
}

// lossyLink loses, repeats and delays what it carries.
type lossyLink[T any] struct {
	random       *rand.Rand
	loss, repeat float64
	jitter       time.Duration
	transit      []parcel[T]
}

type parcel[T any] struct {
	due     time.Time
	content T
}

func drawLink[T any](t *rapid.T, name string) *lossyLink[T] {
	return &lossyLink[T]{
		random: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, name+" seed"), 0)),
		loss:   rapid.Float64Range(0, 0.4).Draw(t, name+" loss"),
		repeat: rapid.Float64Range(0, 0.4).Draw(t, name+" repeat"),
		jitter: time.Duration(rapid.IntRange(1, 300).Draw(t, name+" jitter")) * time.Millisecond,
	}
}

func (l *lossyLink[T]) send(content T, now time.Time) {
	for again := true; again; again = l.random.Float64() < l.repeat {
		if l.random.Float64() >= l.loss {
			l.transit = append(l.transit, parcel[T]{now.Add(time.Duration(l.random.Int64N(int64(l.jitter)))), content})
		}
	}
}

// deliver hands over what is due, and returns when more will be.
func (l *lossyLink[T]) deliver(now time.Time, receive func(T)) (next time.Time) {
	l.transit = slices.DeleteFunc(l.transit, func(p parcel[T]) bool {
		if p.due.After(now) {
			next = earliest(next, p.due)
			return false
		}
		receive(p.content)
		return true
	})
	return next
}

func TestSequencingDeliversEveryByteOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := make([]byte, rapid.IntRange(1, 300).Draw(t, "KB")*1000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want)
		frames := drawLink[*frame](t, "frames")
		acks := drawLink[int64](t, "acks")
		out := newOutbox()
		in := newInbox(newSpool())
		out.probe.size = rapid.SampledFrom([]int{baseFrameSize, 4096, maxFrameSize}).Draw(t, "frame size")

		var got []byte
		var sendTimes []time.Time
		now := time.Unix(0, 0)
		unwritten := want
		for step := 0; len(unwritten) > 0 || !out.idle(); step++ {
			wake := frames.deliver(now, func(f *frame) {
				if err := in.add(f); err != nil {
					t.Fatal(err)
				}
				acks.send(f.seq, now)
			})
			wake = earliest(wake, acks.deliver(now, func(seq int64) { out.ack(seq, now) }))
			for in.ready() {
				if next, _ := in.take(); next.payloadType == payloadData {
					got = append(got, next.bytes...)
				}
			}
			unwritten = unwritten[out.write(unwritten):]
			f, due := out.next(now)
			if f != nil {
				frames.send(f, now)
				sendTimes = append(sendTimes, now)
				continue
			}
			now = earliest(wake, due)
			if now.IsZero() && !out.idle() || step > 1e6 {
				t.Fatalf("stuck after %d of %d bytes", len(got), len(want))
			}
		}
		if !bytes.Equal(got, want) || in.hasGap() || out.undelivered != 0 || out.flightBytes != 0 || out.lostFrames != 0 {
			t.Fatalf("%d of %d bytes arrived; outbox %+v", len(got), len(want), out)
		}
		for i := 1000; i < len(sendTimes); i++ {
			if sendTimes[i].Sub(sendTimes[i-1000]) < time.Second {
				t.Fatal("over 1000 frames in one second")
			}
		}
	})
}
