package pace

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/pace/fairqueue"
)

const (
	// defaultQuota is StartSession's, in calls a second. defaultCeiling allows for an account that has had it raised.
	defaultQuota   = 3
	defaultCeiling = 10
	// throttlingTimeout is about as long as any other call is retried.
	throttlingTimeout = 2 * time.Minute
	// claimJitter gives the processes that wait for one turn an equal chance of it.
	claimJitter = 20 * time.Millisecond
)

// ErrBusy is the error for a start that was given up, because the quota is used up.
var ErrBusy = errors.New("AWS keeps throttling new sessions")

// A Pacer spaces out the session starts that share one quota. It has no limit until a start is throttled,
// and then learns the rate. It is safe for concurrent use.
type Pacer struct {
	// With no store, waiting users take turns in the queue.
	queue *fairqueue.Queue
	// With one, waiting processes compete for each turn, and only the holder of front competes for this process.
	store Store
	front chan struct{}

	mu    sync.Mutex
	quota Quota
}

// A Store holds a quota for several processes. It brings the given one up to date, calls change, and keeps the result.
// It may call change more than once.
type Store func(quota *Quota, change func(*Quota))

// NewPacer returns a pacer for one process.
func NewPacer() *Pacer { return &Pacer{queue: fairqueue.NewQueue()} }

// NewSharedPacer returns a pacer for all the processes that have the same store.
func NewSharedPacer(store Store) *Pacer { return &Pacer{store: store, front: make(chan struct{}, 1)} }

// A Request is for one session start. Its zero value suits a program with one user.
type Request struct {
	// User is who asks. Waiting users take turns.
	User string
	// Ceiling is the highest rate to try, in starts a second, once there has been throttling. The default is 10.
	Ceiling float64
	// Optional marks a session that only adds speed. It is not retried, which leaves the quota to others.
	Optional bool
}

// Do calls attempt in the request's turn, and again for as long as it reports throttling. The only errors are the
// cause of ctx and [ErrBusy]; the outcome of an attempt is for the caller to keep.
func (p *Pacer) Do(ctx context.Context, request Request, attempt func() (throttled bool)) error {
	ceiling := cmp.Or(request.Ceiling, defaultCeiling)
	guess, began := ceiling, time.Now()
	if request.Optional {
		guess = min(ceiling, defaultQuota) // It has few tries in which to find the rate.
	}
	// A whole burst may be throttled together, and only the one that lowered the rate goes ahead of other users.
	for wasFirst := false; ; {
		if err := p.await(ctx, request.User, wasFirst, began); err != nil {
			return err
		}
		before := p.update(func(*Quota, time.Time) {})
		if request.Optional && before.isBusy(time.Now()) {
			return ErrBusy
		}
		if !attempt() {
			p.update(func(q *Quota, now time.Time) { q.raise(now, ceiling) })
			return nil
		}
		p.update(func(q *Quota, now time.Time) { wasFirst = q.cut(now, before, guess) })
		if request.Optional {
			return nil
		}
	}
}

func (p *Pacer) await(ctx context.Context, user string, goesFirst bool, began time.Time) error {
	switch {
	case p.store != nil:
		return p.claim(ctx, began)
	case goesFirst:
		return p.queue.AwaitRetry(ctx)
	}
	p.Rate() // It may have expired.
	return p.queue.Await(ctx, user)
}

// claim waits for as long as any start succeeds, however long the queue is.
func (p *Pacer) claim(ctx context.Context, began time.Time) error {
	select {
	case p.front <- struct{}{}:
		defer func() { <-p.front }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for {
		var wait time.Duration
		quota := p.update(func(q *Quota, now time.Time) { wait = q.claim(now) })
		if quota.CutsInARow > 0 && min(time.Since(began), time.Since(quota.StartedAt)) > throttlingTimeout {
			return ErrBusy
		}
		if wait == 0 {
			return nil
		}
		if err := Sleep(ctx, Jitter(wait, wait+claimJitter)); err != nil {
			return err
		}
	}
}

// Rate returns the starts in a second, or zero if there is no limit.
func (p *Pacer) Rate() float64 { return p.update(func(*Quota, time.Time) {}).Rate }

func (p *Pacer) update(change func(q *Quota, now time.Time)) Quota {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply := func(q *Quota) {
		now := time.Now()
		q.expire(now)
		change(q, now)
	}
	if p.store != nil {
		p.store(&p.quota, apply)
		return p.quota
	}
	before := p.quota.Rate
	if apply(&p.quota); p.quota.Rate != before {
		p.queue.SetRate(cmp.Or(rate.Limit(p.quota.Rate), rate.Inf), 1)
	}
	return p.quota
}

// Pacers has a pacer for each quota, such as that of an account and region. Its zero value is ready to use.
type Pacers[Name comparable] struct {
	// New makes each pacer. The default is [NewPacer].
	New    func(Name) *Pacer
	pacers sync.Map
}

// For returns a quota's pacer.
func (p *Pacers[Name]) For(name Name) *Pacer {
	fresh := NewPacer()
	if p.New != nil {
		fresh = p.New(name)
	}
	pacer, _ := p.pacers.LoadOrStore(name, fresh)
	return pacer.(*Pacer)
}
