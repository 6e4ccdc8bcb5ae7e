package fairqueue

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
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
		if len(queue.queues) != 0 {
			t.Errorf("%d users are remembered", len(queue.queues))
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
