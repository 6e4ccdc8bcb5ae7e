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

// inMemory stands in for the file that processes share.
func inMemory() Store {
	var mu sync.Mutex
	var stored Quota
	return func(quota *Quota, change func(*Quota)) {
		mu.Lock()
		defer mu.Unlock()
		change(&stored)
		*quota = stored
	}
}

func TestProcessesShareAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const processes, allowed = 100, 3
		service, store := rate.NewLimiter(allowed, allowed), inMemory()
		var refused atomic.Int64
		began := time.Now()
		var all sync.WaitGroup
		for range processes {
			time.Sleep(5 * time.Millisecond)
			all.Go(func() {
				err := NewSharedPacer(store).Do(t.Context(), Request{}, func() bool {
					time.Sleep(30 * time.Millisecond)
					return !service.Allow() && refused.Add(1) > 0
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if took := time.Since(began).Seconds(); took > 1.05*(processes-allowed)/allowed || refused.Load() > processes/2 {
			t.Errorf("it took %.1f s, and %d calls were refused", took, refused.Load())
		}
	})
}

func TestASharedPacerGivesUpOnlyWhenNoStartSucceeds(t *testing.T) {
	for allowed, want := range map[int]error{0: ErrBusy, 1: nil} {
		synctest.Test(t, func(t *testing.T) {
			service, pacer := rate.NewLimiter(rate.Limit(allowed), allowed), NewSharedPacer(inMemory())
			began := time.Now()
			var all sync.WaitGroup
			for range 256 {
				all.Go(func() {
					if err := pacer.Do(t.Context(), Request{}, func() bool { return !service.Allow() }); !errors.Is(err, want) {
						t.Errorf("at %d a second, got %v", allowed, err)
					}
				})
			}
			all.Wait()
			if took := time.Since(began); took < throttlingTimeout || want != nil && took > 2*throttlingTimeout {
				t.Errorf("at %d a second, it took %v", allowed, took)
			}
		})
	}
}

func TestAQuotaThatCannotBeRightHoldsNobodyUp(t *testing.T) {
	now := time.Now()
	for _, stored := range []Quota{
		{Rate: 1, CutAt: now.Add(time.Hour), NextTurn: now.Add(time.Second)},
		{Rate: 1, CutAt: now, NextTurn: now.Add(time.Hour)},
		{Rate: 1e-9, CutAt: now},
	} {
		quota := stored
		if quota.expire(now); quota.claim(now)+quota.claim(now) != 0 {
			t.Errorf("%+v makes a start wait", stored)
		}
	}
}
