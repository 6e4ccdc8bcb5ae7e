// Package fairqueue shares a rate among users, so that a busy user delays another by at most one turn.
package fairqueue

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// minDelay keeps a rounding error from making the timer spin.
const minDelay = time.Microsecond

// A Queue gives out turns, to each waiting user in rotation. It keeps nothing for a user who
// has stopped asking.
type Queue struct {
	mu      sync.Mutex // guards the rest
	limiter *rate.Limiter
	timer   *time.Timer
	queues  map[string]*userQueue
	// Retries go first, then newcomers, who have had no recent turn, and then the other users.
	retries   userQueue
	newcomers []*userQueue
	others    []*userQueue
}

// A userQueue is one user's requests, oldest first. Each channel is closed when its turn comes.
type userQueue struct {
	user    string
	waiting []chan struct{}
}

// NewQueue returns a queue with no limit on its rate.
func NewQueue() *Queue {
	return &Queue{limiter: rate.NewLimiter(rate.Inf, 1), queues: map[string]*userQueue{}}
}

// SetRate sets the turns per second, and the burst.
func (q *Queue) SetRate(perSecond rate.Limit, burst int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.limiter.Limit() == rate.Inf {
		q.limiter = rate.NewLimiter(perSecond, burst)
	}
	q.limiter.SetLimit(perSecond)
	q.limiter.SetBurst(burst)
	q.dispatchLocked()
}

// Await returns when it is the user's turn, or with the cause of ctx.
func (q *Queue) Await(ctx context.Context, user string) error {
	return q.awaitIn(ctx, func() *userQueue { return q.queueLocked(user) })
}

// AwaitRetry is for a request that was throttled in its turn. It goes ahead of all others.
func (q *Queue) AwaitRetry(ctx context.Context) error {
	return q.awaitIn(ctx, func() *userQueue { return &q.retries })
}

func (q *Queue) awaitIn(ctx context.Context, chooseLocked func() *userQueue) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	turn := make(chan struct{})
	q.mu.Lock()
	own := chooseLocked()
	own.waiting = append(own.waiting, turn)
	q.dispatchLocked()
	q.mu.Unlock()

	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	own.waiting = slices.DeleteFunc(own.waiting, func(other chan struct{}) bool { return other == turn })
	q.dispatchLocked()
	return context.Cause(ctx)
}

func (q *Queue) queueLocked(user string) *userQueue {
	if q.queues[user] == nil {
		q.queues[user] = &userQueue{user: user}
		q.newcomers = append(q.newcomers, q.queues[user])
	}
	return q.queues[user]
}

func (q *Queue) dispatch() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.dispatchLocked()
}

// dispatchLocked gives out the turns that are due, and sets the timer for the next.
func (q *Queue) dispatchLocked() {
	if q.timer != nil {
		q.timer.Stop()
	}
	for {
		q.newcomers = q.skipEmptyLocked(q.newcomers)
		q.others = q.skipEmptyLocked(q.others)
		if len(q.retries.waiting)+len(q.newcomers)+len(q.others) == 0 {
			return
		}
		if !q.limiter.Allow() {
			seconds := (1 - q.limiter.Tokens()) / float64(q.limiter.Limit())
			q.timer = time.AfterFunc(max(time.Duration(seconds*float64(time.Second)), minDelay), q.dispatch)
			return
		}
		next := q.rotateLocked()
		close(next.waiting[0])
		next.waiting = next.waiting[1:]
	}
}

// skipEmptyLocked forgets the users at the front who want nothing more.
func (q *Queue) skipEmptyLocked(queues []*userQueue) []*userQueue {
	for len(queues) > 0 && len(queues[0].waiting) == 0 {
		delete(q.queues, queues[0].user)
		queues = queues[1:]
	}
	return queues
}

// rotateLocked returns the queue whose turn it is, and sends it to the back. It stays there even if
// it is now empty, so that a user cannot be a newcomer again before the others have had a turn.
func (q *Queue) rotateLocked() *userQueue {
	if len(q.retries.waiting) > 0 {
		return &q.retries
	}
	from := &q.others
	if len(q.newcomers) > 0 {
		from = &q.newcomers
	}
	next := (*from)[0]
	*from = (*from)[1:]
	q.others = append(q.others, next)
	return next
}
