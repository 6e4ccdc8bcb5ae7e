package forward

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// A Tally counts the connections of one listener.
type Tally struct {
	Open, Total    atomic.Int64
	Sent, Received atomic.Int64 // bytes
	// Failed counts those that were cut, and Undelivered those of them whose client may not have seen that.
	Failed, Undelivered atomic.Int64

	mu      sync.Mutex
	watched map[*watch]bool
}

// A watch follows the client of one open connection.
type watch struct {
	number       int64
	readingSince atomic.Pointer[time.Time] // nil between reads
	inputEnded   atomic.Bool
	// hasClosed tells a client that has gone from one that has only finished sending. In the first case it closes left.
	hasClosed  func() bool
	left, done chan struct{}
}

func (t *Tally) begin(local Local) *watch {
	w := &watch{left: make(chan struct{}), done: make(chan struct{})}
	w.hasClosed = sync.OnceValue(func() bool {
		closed := peerClosed(local)
		if closed {
			close(w.left)
		}
		return closed
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watched == nil {
		t.watched = map[*watch]bool{}
	}
	w.number, t.watched[w] = t.Total.Add(1), true
	t.Open.Add(1)
	return w
}

func (t *Tally) end(w *watch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.watched, w)
	t.Open.Add(-1)
	close(w.done)
}

// Settle is for a client that has just exited, and that began when Total was since. It returns once each connection
// that may have been its own is over, and so counted. It disturbs no other client's.
func (t *Tally) Settle(ctx context.Context, since int64) error {
	if err := pace.Sleep(ctx, backlogWait); err != nil {
		return err
	}
	t.mu.Lock()
	open := slices.Collect(maps.Keys(t.watched))
	t.mu.Unlock()
	var all errgroup.Group
	for _, w := range open {
		if w.number > since {
			all.Go(func() error { return w.settle(ctx) })
		}
	}
	return all.Wait()
}

func (w *watch) settle(ctx context.Context) error {
	for {
		// A read from a client that has gone never waits.
		reading := w.readingSince.Load()
		if reading != nil && time.Since(*reading) >= leftoverWait || w.inputEnded.Load() && !w.hasClosed() {
			return nil
		}
		select {
		case <-w.done:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(promptRead):
		}
	}
}
