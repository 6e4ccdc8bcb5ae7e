package fairqueue

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// The rate falls by a factor and rises by a constant, so replicas that share a quota tend to equal parts of it.
const (
	cutFactor     = 0.8
	risePerSecond = 0.1
	maxRise       = 0.02 // of the rate, for each success, so that a low rate is not overshot at once
	minRate       = 0.5
)

// A Quota is a queue whose rate is learned from a service's throttling. It has no limit until the first.
type Quota struct {
	queue *Queue

	mu    sync.Mutex // guards the rest
	rate  float64    // zero if there is no limit
	cuts  int
	cutAt time.Time
}

// NewQuota returns a quota of which nothing is known yet.
func NewQuota() *Quota { return &Quota{queue: NewQueue()} }

// Do calls attempt in the user's turn, and again for as long as it reports throttling. The search for
// the rate starts from ceiling. The only error is the cause of ctx.
func (q *Quota) Do(ctx context.Context, user string, ceiling float64, attempt func() (throttled bool)) error {
	q.forgetIfStale()
	err := q.queue.Await(ctx, user)
	for err == nil {
		cuts := q.cutsSoFar()
		if !attempt() {
			q.raise(ceiling)
			return nil
		}
		if q.cut(cuts, ceiling) {
			err = q.queue.awaitRetry(ctx)
		} else {
			// A whole burst may be throttled together, and must not all go ahead of other users.
			err = q.queue.Await(ctx, user)
		}
	}
	return err
}

// Rate returns the turns in a second, or zero if there is no limit.
func (q *Quota) Rate() float64 {
	q.forgetIfStale()
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.rate
}

func (q *Quota) cutsSoFar() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.cuts
}

// cut lowers the rate, unless that has been done since the throttled attempt began.
func (q *Quota) cut(cutsBefore int, ceiling float64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.cuts != cutsBefore {
		return false
	}
	q.cuts++
	q.cutAt = time.Now()
	if q.rate == 0 {
		q.rate = ceiling
	}
	q.rate = max(q.rate*cutFactor, minRate)
	q.queue.SetRate(rate.Limit(q.rate), 1)
	return true
}

func (q *Quota) raise(ceiling float64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.rate == 0 {
		return
	}
	q.rate = min(q.rate+min(risePerSecond/q.rate, maxRise*q.rate), ceiling)
	q.queue.SetRate(rate.Limit(q.rate), 1)
}

func (q *Quota) forgetIfStale() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.rate != 0 && time.Since(q.cutAt) > forgetAfter {
		q.rate = 0
		q.queue.SetRate(rate.Inf, 1)
	}
}
