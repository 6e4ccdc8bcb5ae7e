package transfer

import (
	"context"
	"sync"
)

// A task is a piece of the copy that any session can do, and that another can do
// again if that session breaks.
type task struct {
	run func(*session) error
	// failed is told of an error that is not the session's fault.
	failed func(*session, error)
	weight int64 // about the bytes that it has in flight
	// quiet marks a task that can rightly take long with no traffic, so that its session does not count as stalled.
	quiet bool
}

// queue hands tasks to whichever session asks, so that fast sessions do more.
type queue struct {
	mu      sync.Mutex
	changed sync.Cond
	// Each feed gives tasks until it runs dry. The newest goes first, so that files
	// are finished before others are begun.
	feeds   []func() (task, bool)
	running int

	drained chan struct{} // closed when nothing is left
	// whenEmpty are run in turn, each when no task is left. They may add more.
	whenEmpty []func()
}

func newQueue() *queue {
	q := &queue{drained: make(chan struct{})}
	q.changed.L = &q.mu
	return q
}

// add is called before the start, or by a running task.
func (q *queue) add(tasks ...task) {
	q.feed(func() (next task, more bool) {
		if len(tasks) == 0 {
			return task{}, false
		}
		next = tasks[0]
		tasks = tasks[1:]
		return next, true
	})
}

func (q *queue) feed(next func() (task, bool)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.feeds = append(q.feeds, next)
	q.changed.Broadcast()
}

// take waits for a task, which must be followed by done.
func (q *queue) take(ctx context.Context) (task, bool) {
	defer context.AfterFunc(ctx, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.changed.Broadcast()
	})()
	q.mu.Lock()
	defer q.mu.Unlock()
	for ctx.Err() == nil {
		switch last := len(q.feeds) - 1; {
		case last >= 0:
			if next, ok := q.feeds[last](); ok {
				q.running++
				return next, true
			}
			q.feeds = q.feeds[:last]
		case q.running > 0:
			q.changed.Wait()
		case len(q.whenEmpty) > 0:
			next := q.whenEmpty[0]
			q.whenEmpty = q.whenEmpty[1:]
			q.running++
			return task{run: func(*session) error {
				next()
				return nil
			}}, true
		default:
			select {
			case <-q.drained:
			default:
				close(q.drained)
			}
			return task{}, false
		}
	}
	return task{}, false
}

func (q *queue) done() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running--
	q.changed.Broadcast()
}
