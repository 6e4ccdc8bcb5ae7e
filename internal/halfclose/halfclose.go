// Package halfclose makes up for the half-close that a session lacks. Telling the
// agent that the input has ended would cut off the reply, so instead we wait until
// the reply has stopped.
package halfclose

import (
	"context"
	"io"
	"sync/atomic"
	"time"
)

// settle is for what arrived with the answer to a Sync to reach the writer.
const settle = 50 * time.Millisecond

// Reply is the writer to which a reply goes. It knows how long it has had nothing to do.
type Reply struct {
	To io.Writer

	busy atomic.Bool
	last atomic.Pointer[time.Time]
}

func (r *Reply) Write(p []byte) (int, error) {
	r.busy.Store(true)
	defer r.busy.Store(false)
	defer r.touch()
	return r.To.Write(p)
}

func (r *Reply) touch() { r.last.Store(new(time.Now())) }

func (r *Reply) idle() time.Duration {
	if r.busy.Load() {
		return 0
	}
	return time.Since(*r.last.Load())
}

// Await returns once the peer has all of the request and has been silent for quiet.
// It relies on sync, a stream's Sync, to tell silence from an outage.
func (r *Reply) Await(ctx context.Context, sync func() error, quiet time.Duration) error {
	if err := sync(); err != nil {
		return err
	}
	for r.touch(); ctx.Err() == nil; {
		if left := quiet - r.idle(); left > 0 {
			sleep(ctx, left)
			continue
		}
		if err := sync(); err != nil {
			return err
		}
		if sleep(ctx, settle); r.idle() >= quiet {
			return nil
		}
	}
	return ctx.Err()
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
