package fairqueue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
)

func TestUsersTakeTurnsAndAreThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := NewQueue()
		queue.SetRate(1, 1)
		served := make(chan rune, 10)
		for _, user := range "aaaaabbbc" {
			go func() {
				if queue.Await(t.Context(), string(user)) == nil {
					served <- user
				}
			}()
			synctest.Wait()
		}
		var order strings.Builder
		for range 9 {
			order.WriteRune(<-served)
		}
		if order.String() != "aabcababa" {
			t.Errorf("the order was %s", &order)
		}
		synctest.Wait()
		if len(queue.lines) != 0 {
			t.Errorf("%d users are remembered", len(queue.lines))
		}
	})
}

func TestWhoeverGivesUpUsesNoTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := NewQueue()
		queue.SetRate(1, 1)
		began := time.Now()
		_ = queue.Await(t.Context(), "a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		if err := queue.Await(ctx, "b"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		if err := queue.Await(t.Context(), "c"); err != nil || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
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
		quota := NewQuota()
		began := time.Now()
		var flood sync.WaitGroup
		for range seconds * allowed {
			flood.Go(func() { _ = quota.Do(t.Context(), "a", 20, attempt) })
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
