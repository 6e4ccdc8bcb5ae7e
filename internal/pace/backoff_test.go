package pace

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysGrowUpToTheLimit(t *testing.T) {
	for series, delays := range map[Exponential][]time.Duration{
		{First: 100, Max: 500}:              {0, 100, 200, 400, 500, 500},
		{First: 100, Max: 300, Factor: 1.5}: {0, 100, 150, 225, 300},
		{First: 100, Max: 50}:               {0, 50, 50},
	} {
		for failures, want := range delays {
			if got := series.Delay(failures); got != want {
				t.Errorf("%+v after %d failures: got %v, want %v", series, failures, got, want)
			}
		}
		if got := series.Delay(math.MaxInt); got != series.Max {
			t.Errorf("%+v overflowed to %v", series, got)
		}
	}
}

func TestJitterCoversItsRangeAndNoMore(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 1000 {
		seen[Jitter(5, 8)] = true
	}
	if len(seen) != 3 || !seen[5] || !seen[6] || !seen[7] {
		t.Errorf("got %v", seen)
	}
	if got := Jitter(5, 5); got != 5 {
		t.Errorf("an empty range gave %v", got)
	}
}

func TestSleepEndsWithItsDelayOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("out of time")
		ctx, cancel := context.WithTimeoutCause(t.Context(), 3*time.Second, cause)
		defer cancel()
		began := time.Now()
		if err := Sleep(ctx, time.Second); err != nil || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		if err := Sleep(ctx, time.Hour); !errors.Is(err, cause) || time.Since(began) != 3*time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		if err := Sleep(ctx, 0); !errors.Is(err, cause) {
			t.Errorf("an ended context gave %v", err)
		}
	})
}
