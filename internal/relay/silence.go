package relay

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// DefaultReplyWait is how long a reply may pause once its client has stopped sending.
const DefaultReplyWait = 5 * time.Second

// settleTime lets an agent that has just come back resend its first lost frame.
const settleTime = 400 * time.Millisecond

// ReplyLimit makes up for the half-close that a session lacks. Telling the agent that
// the input has ended would cut the reply off, so the server is never told, and may
// never close. The zero value waits without a limit.
type ReplyLimit struct {
	// Wait is how long the reply may pause once the input has ended.
	Wait time.Duration
	// Sync returns once the agent has all of the input and nothing is on its way
	// back. It tells the server's silence from an outage.
	Sync func() error
}

// output is the writer to the client. It knows how long it has been busy or idle.
type output struct {
	to io.Writer

	mu      sync.Mutex
	writing bool
	since   time.Time // when the last write began or ended
}

func (o *output) Write(p []byte) (int, error) {
	o.setWriting(true)
	defer o.setWriting(false)
	return o.to.Write(p)
}

func (o *output) setWriting(writing bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing = writing
	o.since = time.Now()
}

func (o *output) blocked() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.writing {
		return 0
	}
	return time.Since(o.since)
}

// idle returns how long there has been nothing to write, counting from start at the earliest.
func (o *output) idle(start time.Time) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.writing {
		return 0
	}
	return min(time.Since(o.since), time.Since(start))
}

// awaitSilence returns true once the input is sent and the server has been silent
// for the limit. It returns false if ctx or the stream ends first.
func (o *output) awaitSilence(ctx context.Context, limit ReplyLimit) bool {
	if limit.Sync() != nil {
		return false
	}
	delivered := time.Now()
	for pace.Sleep(ctx, limit.Wait-o.idle(delivered)) == nil {
		if o.idle(delivered) < limit.Wait {
			continue
		}
		if limit.Sync() != nil || pace.Sleep(ctx, settleTime) != nil {
			return false
		}
		if o.idle(delivered) >= limit.Wait {
			return true
		}
	}
	return false
}
