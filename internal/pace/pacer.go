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

// The rate falls by a factor and rises by a constant, so processes that share a quota tend to equal parts of it.
const (
	cutFactor     = 0.8
	risePerSecond = 0.1
	maxRise       = 0.02 // of the rate, for each success, so that a low rate is not overshot at once
	minRate       = 0.5

	// defaultCeiling is StartSession's default quota, in calls a second.
	defaultCeiling = 3
	// forgetAfter is when a learned rate expires. By then the account's other users may have gone,
	// and learning it again costs only a few throttled calls.
	forgetAfter = 5 * time.Minute

	// After maxCuts in a row, optional starts are refused for optionalPause.
	maxCuts       = 4
	optionalPause = 10 * time.Second

	// slots is enough to use a quota of a few sessions a second. More would only be throttled.
	slots = 4
	// slotTimeout keeps an agent that is slow to answer from holding up other starts.
	slotTimeout = 10 * time.Second
)

// ErrBusy is the error for an optional start that was not attempted, because the quota is used up.
var ErrBusy = errors.New("AWS keeps throttling new sessions")

// A Pacer spaces out the session starts that share one quota. It has no limit until a start is throttled,
// and then learns the rate. It is safe for concurrent use.
type Pacer struct {
	queue *fairqueue.Queue
	slots chan struct{}

	mu         sync.Mutex // guards the rest
	rate       float64    // zero if there is no limit
	cuts       int
	cutsInARow int
	cutAt      time.Time
}

// NewPacer returns a pacer that knows nothing of its quota yet.
func NewPacer() *Pacer { return &Pacer{queue: fairqueue.NewQueue(), slots: make(chan struct{}, slots)} }

// A Request is for one session start. Its zero value suits a program with one user.
type Request struct {
	// User is who asks. Waiting users take turns.
	User string
	// Ceiling is the highest rate to try, in starts a second, once there has been throttling. The default is 3.
	Ceiling float64
	// Optional marks a session that only adds speed. It is not retried, which leaves the quota to others.
	Optional bool
}

// Do calls attempt in the request's turn, and again for as long as it reports throttling. The only errors are the
// cause of ctx and [ErrBusy]; the outcome of an attempt is for the caller to keep.
func (p *Pacer) Do(ctx context.Context, request Request, attempt func() (throttled bool)) error {
	ceiling := cmp.Or(request.Ceiling, defaultCeiling)
	p.forgetIfStale()
	err := p.queue.Await(ctx, request.User)
	for err == nil {
		cuts, busy := p.state()
		if busy && request.Optional {
			return ErrBusy
		}
		if !attempt() {
			p.raise(ceiling)
			return nil
		}
		switch wasFirst := p.cut(cuts, ceiling); {
		case request.Optional:
			return nil
		case wasFirst:
			err = p.queue.AwaitRetry(ctx)
		default:
			// A whole burst may be throttled together, and must not all go ahead of other users.
			err = p.queue.Await(ctx, request.User)
		}
	}
	return err
}

// Acquire waits for one of a few slots, for a caller whose first burst would otherwise be large.
// The slot frees itself after 10 s. release may be called more than once.
func (p *Pacer) Acquire(ctx context.Context) (release func(), err error) {
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	free := sync.OnceFunc(func() { <-p.slots })
	timer := time.AfterFunc(slotTimeout, free)
	return func() {
		timer.Stop()
		free()
	}, nil
}

// Rate returns the starts in a second, or zero if there is no limit.
func (p *Pacer) Rate() float64 {
	p.forgetIfStale()
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rate
}

func (p *Pacer) state() (cuts int, busy bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cuts, p.cutsInARow >= maxCuts && time.Since(p.cutAt) < optionalPause
}

// cut lowers the rate, unless that has been done since the throttled attempt began.
func (p *Pacer) cut(cutsBefore int, ceiling float64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cuts != cutsBefore {
		return false
	}
	p.cuts++
	p.cutsInARow++
	p.cutAt = time.Now()
	if p.rate == 0 {
		p.rate = ceiling
	}
	p.rate = max(p.rate*cutFactor, minRate)
	p.queue.SetRate(rate.Limit(p.rate), 1)
	return true
}

func (p *Pacer) raise(ceiling float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cutsInARow = 0
	if p.rate == 0 {
		return
	}
	p.rate = min(p.rate+min(risePerSecond/p.rate, maxRise*p.rate), ceiling)
	p.queue.SetRate(rate.Limit(p.rate), 1)
}

func (p *Pacer) forgetIfStale() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rate != 0 && time.Since(p.cutAt) > forgetAfter {
		p.rate = 0
		p.queue.SetRate(rate.Inf, 1)
	}
}

// Pacers has a pacer for each quota, such as that of an account and region. Its zero value is ready to use.
type Pacers[Quota comparable] struct{ pacers sync.Map }

// For returns a quota's pacer.
func (p *Pacers[Quota]) For(quota Quota) *Pacer {
	pacer, _ := p.pacers.LoadOrStore(quota, NewPacer())
	return pacer.(*Pacer)
}
