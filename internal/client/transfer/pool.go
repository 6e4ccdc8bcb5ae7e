package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const (
	// Each window covers a long round trip at its direction's speed. A larger one would leave
	// more data queued on one session at the end.
	downloadWindow = 256 << 10
	uploadWindow   = 1 << 20

	tasksPerSession = 48

	// measureTicks is how long a new set of sessions runs before it is judged.
	measureTicks = 3

	// overwriteGrace lets files that are being written in place finish after an interrupt.
	overwriteGrace = 10 * time.Second

	// tick is how often the sessions' speeds are sampled.
	tick = 100 * time.Millisecond

	// firstStallTimeout is how long a session may stall before it is replaced. It doubles up to
	// maxStallTimeout while new sessions do no better.
	firstStallTimeout = 2 * time.Second
	maxStallTimeout   = time.Minute

	// interruptGrace lets small files that are under way finish after an interrupt.
	interruptGrace = 500 * time.Millisecond
)

// pool keeps as many sessions as make the copy faster. One goroutine, run, owns all of its fields.
type pool struct {
	open     func(ctx context.Context, optional bool) (*session, error)
	queue    *queue
	progress *progress
	logger   *zap.Logger
	limit    int
	// noSpare rules out the one session beyond the limit that replaces a slow one.
	noSpare bool
	window  int64               // bytes in flight on each session
	shared  *semaphore.Weighted // and on all together
	// overwriting counts the tasks that would damage a file if they were cut short.
	overwriting *atomic.Int32

	sessions []*session
	dropped  []*session // whose ends the shutdown waits for
	want     int
	inFlight loginWindow
	pending  int // logins under way
	logins   chan loginResult
	workers  sync.WaitGroup // that take and run tasks

	loginTime       time.Duration // the quickest, dial and all
	steadyTicks     int           // since the set of sessions last changed
	judge           pace.Autoscaler
	stallTimeout    time.Duration
	crawledTogether bool

	// failuresInARow counts sessions lost or refused since the last progress.
	failuresInARow int
	remaining      int64
}

type loginResult struct {
	session *session
	err     error
	began   time.Time
	beside  int // other logins that were under way at its start
}

// run returns when the queue is drained, with every session ended.
func (p *pool) run(ctx context.Context) error {
	p.want = 1
	p.stallTimeout = firstStallTimeout
	p.logins = make(chan loginResult)
	// One window more is for a replacement.
	p.shared = semaphore.NewWeighted(max(4*uploadWindow, int64(p.limit)*downloadWindow) + p.window)

	ctx, stop := context.WithCancel(ctx)
	defer p.shutDown()
	defer stop()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		p.topUp(ctx)
		var err error
		select {
		case <-p.queue.drained:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case result := <-p.logins:
			err = p.admit(ctx, result)
		case <-ticker.C:
			err = p.review()
		}
		if err != nil {
			return err
		}
	}
}

// shutDown gives the tasks under way a moment, and ends every session.
func (p *pool) shutDown() {
	finished := make(chan struct{})
	go func() {
		p.workers.Wait()
		close(finished)
	}()
	parting := time.NewTimer(interruptGrace)
	defer parting.Stop()
	select {
	case <-finished:
	case <-parting.C:
	}
	for began := time.Now(); p.overwriting.Load() > 0 && time.Since(began) < overwriteGrace; {
		time.Sleep(tick)
	}

	var closing sync.WaitGroup
	abort := func(s *session) {
		s.end(context.Canceled)
		closing.Go(s.stream.Abort)
	}
	for _, s := range slices.Concat(p.sessions, p.dropped) {
		abort(s)
	}
	for ; p.pending > 0; p.pending-- {
		if result := <-p.logins; result.err == nil {
			abort(result.session)
		}
	}
	closing.Wait()
	<-finished
}

func (p *pool) topUp(ctx context.Context) {
	for len(p.sessions)+p.pending < p.want && p.inFlight.allows(time.Now(), p.pending) {
		result := loginResult{began: time.Now(), beside: p.pending}
		optional := len(p.sessions)+p.pending > 0
		p.pending++
		go func() {
			result.session, result.err = p.open(ctx, optional)
			p.logins <- result
		}()
	}
}

func (p *pool) admit(ctx context.Context, result loginResult) error {
	p.pending--
	p.steadyTicks = 0
	if result.err != nil {
		return p.noteFailure(result)
	}
	if took := max(time.Since(result.began), 1); p.loginTime == 0 || took < p.loginTime {
		p.loginTime = took
	}
	s := result.session
	p.inFlight.succeeded(s.handshake, max(result.beside, p.pending))
	p.sessions = append(p.sessions, s)
	p.logger.Info("added a session", zap.Int("sessions", len(p.sessions)))
	p.workers.Go(func() { p.work(ctx, s) })
	context.AfterFunc(s.life, s.stream.Abort)
	return nil
}

// noteFailure returns an error if the copy cannot go on without that login.
func (p *pool) noteFailure(result loginResult) error {
	explained := awsapi.Explain(result.err)
	p.logger.Info("could not add a session", zap.String("error", explained.Problem))
	if p.loginTime == 0 || errors.Is(result.err, pinfile.ErrMismatch) {
		return result.err
	}
	busy := errors.Is(result.err, pace.ErrBusy)
	if !busy && !errors.Is(result.err, ErrThrottled) && p.inFlight.refused(time.Now(), result.began, p.failuresInARow) {
		p.failuresInARow++
	}
	if len(p.sessions) == 0 && p.failuresInARow > maxRefusals {
		return result.err
	}
	if busy || p.inFlight.refusals >= maxRefusals || awsapi.IsDenied(explained) {
		p.limit = max(1, len(p.sessions))
		p.want = p.limit
	}
	return nil
}

// work keeps a window of tasks in flight on a session. It reads only constant fields.
func (p *pool) work(ctx context.Context, s *session) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	window := semaphore.NewWeighted(p.window)
	least := p.window / tasksPerSession
	// A session takes no task until it has room, or a busy one would keep it from an idle one.
	for window.Acquire(ctx, least) == nil {
		next, ok := p.queue.take(ctx)
		if !ok {
			return
		}
		weight := min(max(next.weight, least), p.window)
		if window.Acquire(ctx, weight-least) != nil || p.shared.Acquire(ctx, weight) != nil {
			p.queue.add(next)
			p.queue.done()
			return
		}
		p.workers.Go(func() {
			defer p.queue.done()
			defer window.Release(weight)
			defer p.shared.Release(weight)
			p.perform(next, s)
		})
	}
}

// perform gives a task back to the queue if it was the session that failed.
func (p *pool) perform(next task, s *session) {
	if !next.quiet {
		defer s.track()()
	}
	err := next.run(s)
	switch {
	case err == nil:
	case s.broken():
		p.queue.add(next)
	default:
		next.failed(s, err)
	}
}

// review drops dead and slow sessions, and decides how many to have.
func (p *pool) review() error {
	if remaining := p.progress.remaining(); remaining != p.remaining {
		p.remaining = remaining
		p.failuresInARow = 0
	}
	if lost := p.dropDead(); lost != nil {
		p.steadyTicks = 0
		p.failuresInARow++
		if len(p.sessions) == 0 && p.failuresInARow > maxRefusals {
			return fmt.Errorf("session after session was lost: %w", lost)
		}
	}
	p.replaceSlow()
	p.steadyTicks++
	if p.steadyTicks > measureTicks && len(p.sessions) == p.want && p.want < p.limit {
		p.grow()
	}
	return nil
}

// dropDead samples the sessions, and returns why one has died, if any has.
func (p *pool) dropDead() (lost error) {
	p.sessions = slices.DeleteFunc(p.sessions, func(s *session) bool {
		s.sample()
		if s.life.Err() == nil {
			return false
		}
		lost = context.Cause(s.life)
		p.logger.Info("lost a session", zap.String("error", awsapi.Explain(lost).Problem))
		p.dropped = append(p.dropped, s)
		return true
	})
	return lost
}

var errCrawling = errors.New("it had slowed to a crawl")

// replaceSlow drops a slow session only once there is a better one to take its
// work over: in an outage, waiting for it to resume is the best that can be done.
func (p *pool) replaceSlow() {
	crawlers := slices.DeleteFunc(slices.Clone(p.sessions), func(s *session) bool {
		return s.waited() < p.stallTimeout || s.speed(int(p.stallTimeout/tick)) > pace.CrawlSpeed
	})
	switch {
	case len(crawlers) == 0:
		p.want = min(p.want, p.limit)
	case len(crawlers) < len(p.sessions):
		for _, s := range crawlers {
			s.end(errCrawling)
		}
		if p.crawledTogether {
			// It may be the link or the disk, which no new session cures.
			p.want = max(1, p.want-1)
			p.stallTimeout = min(2*p.stallTimeout, maxStallTimeout)
			p.crawledTogether = false
		}
	case !p.noSpare:
		p.want = max(p.want, len(p.sessions)+1)
		p.crawledTogether = true
	}
}

// grow adds sessions as long as the existing ones keep their speed, and only as many
// as would save more time than their logins take.
func (p *pool) grow() {
	var speed, latest float64
	for _, s := range p.sessions {
		speed += s.speed(measureTicks) / float64(len(p.sessions))
		latest += s.speed(1) / float64(len(p.sessions))
	}
	paying := p.judge.Sessions(p.want, speed, latest)
	if paying == p.want {
		return
	}
	worthwhile := float64(p.remaining) / speed / (2 * max(p.loginTime, 5*tick).Seconds())
	p.want = max(p.want, min(p.limit, paying, int(worthwhile)))
}
