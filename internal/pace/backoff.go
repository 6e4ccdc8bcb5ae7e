// Package pace decides when: retry delays, deadlines, the rate of session starts, and how many sessions to use.
package pace

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// Exponential is a series of delays that grow up to a limit.
type Exponential struct {
	First time.Duration
	Max   time.Duration
	// Factor is the ratio of each delay to the one before. The default is 2.
	Factor float64
}

// Delay returns how long to wait after the given number of failed attempts. The first
// attempt does not wait.
func (e Exponential) Delay(failures int) time.Duration {
	if failures <= 0 {
		return 0
	}
	// A float grows to infinity where a Duration would overflow.
	delay := float64(e.First) * math.Pow(cmp.Or(e.Factor, 2), float64(failures-1))
	if delay >= float64(e.Max) {
		return e.Max
	}
	return time.Duration(delay)
}

// Jitter returns a random delay of at least low and less than high, so that callers who
// failed together do not retry together. If that range is empty, it returns low.
func Jitter(low, high time.Duration) time.Duration {
	if high <= low {
		return low
	}
	return low + rand.N(high-low)
}

// Sleep waits for d. If ctx has ended or ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
