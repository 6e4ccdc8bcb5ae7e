package pace

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
)

func TestSessionsStartAFewAtATimeInEachScope(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pacers Pacers[string]
		began := time.Now()
		enter := func(region string, want time.Duration) func() {
			leave, err := pacers.For(region).Acquire(t.Context())
			if err != nil || time.Since(began) != want {
				t.Fatalf("got %v after %v", err, time.Since(began))
			}
			return leave
		}
		enter("a", 0)()
		for range slots {
			defer enter("a", 0)()
		}
		enter("b", 0)()
		enter("a", slotTimeout)()
	})
}

func TestOptionalStartsYieldTheQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pacer, attempts := NewPacer(), 0
		try := func() error {
			return pacer.Do(t.Context(), Request{Optional: true}, func() bool { attempts++; return true })
		}
		for range maxCuts {
			if err := try(); err != nil {
				t.Fatal(err)
			}
		}
		if err := try(); !errors.Is(err, ErrBusy) || attempts != maxCuts {
			t.Errorf("%d attempts, and then %v", attempts, err)
		}
		time.Sleep(optionalPause)
		if err := try(); err != nil || attempts != maxCuts+1 {
			t.Errorf("after the pause, %d attempts and %v", attempts, err)
		}
	})
}

func TestAQuotaIsLearnedUsedAndForgotten(t *testing.T) {
	for _, allowed := range []int{1, 3, 10} {
		t.Run(fmt.Sprint(allowed), func(t *testing.T) { synctest.Test(t, learn(allowed)) })
	}
}

func learn(allowed int) func(*testing.T) {
	return func(t *testing.T) {
		const seconds = 100
		service := rate.NewLimiter(rate.Limit(allowed), allowed)
		var calls atomic.Int64
		attempt := func() bool {
			calls.Add(1)
			time.Sleep(30 * time.Millisecond)
			return !service.Allow()
		}
		quota := NewPacer()
		began := time.Now()
		var flood sync.WaitGroup
		for range seconds * allowed {
			flood.Go(func() { _ = quota.Do(t.Context(), Request{User: "a", Ceiling: 20}, attempt) })
		}
		time.Sleep(10 * time.Second)
		calls.Store(0)
		flood.Wait()
		if took := time.Since(began).Seconds(); took > 1.25*seconds {
			t.Errorf("%d seconds' worth took %.0f", seconds, took)
		}
		if extra := float64(calls.Load()) / float64(seconds*allowed); extra > 1.15 {
			t.Errorf("each start took %.2f calls", extra)
		}
		time.Sleep(forgetAfter + time.Second)
		if quota.Rate() != 0 {
			t.Errorf("the rate is still %v", quota.Rate())
		}
	}
}
