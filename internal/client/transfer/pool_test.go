package transfer

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const megabyte = 1 << 20

func TestThePoolGrowsOnlyAsFarAsPays(t *testing.T) {
	for size, want := range map[int]struct{ least, most int }{
		100 << 10:     {1, 1},
		3 * megabyte:  {2, 4},
		40 * megabyte: {8, 8},
	} {
		oneWay(t, false, func(w *world) {
			data := w.put("f", noise(size, 1))
			w.start(Request{Sessions: 8}, "f", "").ok()
			w.holds("f", data)
			if n := len(w.sessions); n < want.least || n > want.most {
				t.Errorf("%d bytes took %d sessions", size, n)
			}
			for _, s := range w.sessions {
				if s.life.Err() == nil {
					t.Error("a session is left open")
				}
			}
		})
	}
}

func TestABadSessionsWorkIsDoneAgain(t *testing.T) {
	for name, spoil := range map[string]func(*link){
		"dead":   func(l *link) { l.cut() },
		"silent": func(l *link) { l.stalled.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				large, small := w.put("large", noise(2*megabyte, 1)), w.put("small", noise(megabyte/2, 2))
				copying := w.start(Request{}, "large", "small", "")
				w.awaitMoved(300 << 10)
				spoil(w.first())
				if result := copying.ok(); result.Files != 2 || len(w.sessions) != 2 {
					t.Errorf("%d files over %d sessions", result.Files, len(w.sessions))
				}
				w.holds("large", large)
				w.holds("small", small)
				w.lists("large small")
			})
		})
	}
}

func TestNoSpareSessionIsOpenedWhereEachIsCharged(t *testing.T) {
	oneWay(t, false, func(w *world) {
		w.put("f", noise(2*megabyte, 1))
		copying := w.start(Request{NoSpare: true}, "f", "")
		w.awaitMoved(300 << 10)
		w.first().stalled.Store(true)
		time.Sleep(time.Minute)
		copying.interrupt()
		copying.fails("interrupted")
		if len(w.sessions) != 1 {
			t.Errorf("%d sessions", len(w.sessions))
		}
	})
}

func TestLaterLoginsThatFail(t *testing.T) {
	for _, test := range []struct {
		err   error
		fatal bool
	}{{errors.New("refused"), false}, {ErrThrottled, false}, {pinfile.ErrMismatch, true}} {
		oneWay(t, false, func(w *world) {
			attempts := 0
			w.logIn = func(ctx context.Context, optional bool) (time.Duration, error) {
				_ = pace.Sleep(ctx, 100*time.Millisecond)
				w.mu.Lock()
				defer w.mu.Unlock()
				attempts++
				if optional {
					return 0, test.err
				}
				return time.Millisecond, nil
			}
			w.put("f", noise(24*megabyte, 1))
			result := w.start(Request{Sessions: 16}, "f", "").wait()
			if errors.Is(result.Err, test.err) != test.fatal || attempts < 2 || attempts > 4+maxRefusals {
				t.Errorf("%v: %d attempts, and then %v", test.err, attempts, result.Err)
			}
		})
	}
}

func TestAThrottledCopyStillGrowsAndAsksLittle(t *testing.T) {
	oneWay(t, false, func(w *world) {
		quota := rate.NewLimiter(3, 3)
		throttled := 0
		w.logIn = func(ctx context.Context, _ bool) (time.Duration, error) {
			if quota.Allow() {
				return 200 * time.Millisecond, pace.Sleep(ctx, 400*time.Millisecond)
			}
			w.mu.Lock()
			defer w.mu.Unlock()
			throttled++
			return 0, ErrThrottled
		}
		w.put("f", noise(64*megabyte, 1))
		w.start(Request{Sessions: 16}, "f", "").ok()
		if len(w.sessions) < 12 || throttled == 0 || throttled > maxLogins {
			t.Errorf("%d sessions, and %d calls throttled", len(w.sessions), throttled)
		}
	})
}

func TestNoLoginIsDeniedForWantOfCPU(t *testing.T) {
	const slice = 50 * time.Millisecond
	for _, cost := range []time.Duration{600 * time.Millisecond, 1400 * time.Millisecond, 3 * time.Second} {
		oneWay(t, false, func(w *world) {
			core := make(chan struct{}, 1)
			var longest time.Duration
			var mu sync.Mutex
			runScript := func() {
				began := time.Now()
				for range cost / slice {
					core <- struct{}{}
					time.Sleep(slice)
					<-core
				}
				mu.Lock()
				defer mu.Unlock()
				longest = max(longest, time.Since(began))
			}
			w.logIn = func(context.Context, bool) (time.Duration, error) {
				began := time.Now()
				runScript()
				runScript()
				return time.Since(began), nil
			}
			w.put("f", noise(48*megabyte, 1))
			w.start(Request{Sessions: 16}, "f", "").ok()
			if longest > 4*time.Second || len(w.sessions) < 3 {
				t.Errorf("at a cost of %v, %d sessions; a run took %v", cost, len(w.sessions), longest)
			}
		})
	}
}

func TestSlowRoundTripsDoNotKeepLoginsApart(t *testing.T) {
	var p loginWindow
	for range maxLogins {
		p.succeeded(2500*time.Millisecond, max(0, p.size-1))
	}
	if p.size != maxLogins {
		t.Errorf("%d at once", p.size)
	}
}
