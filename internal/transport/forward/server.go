package forward

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xtaci/smux"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

const (
	// bulkUpload is what a socket takes even if its owner never reads. A connection that has sent
	// no more cannot be holding up the agent.
	bulkUpload = 64 << 10

	// lastMessageSize allows for a closing message, such as TLS's close_notify. That can cross
	// the server's close over TCP too, where the client sees a clean end.
	lastMessageSize = 1 << 10
)

var errUnread = &hint.Error{
	Problem: "the server's side closed while the client was still sending",
	Hint:    "Check the server's log. A break in the agent's connection to AWS can also cause this.",
}

// serverEnd is the server's side of a relay: one connection of a tunnel.
type serverEnd struct {
	stream        io.ReadWriteCloser
	tunnel        *Tunnel
	refusedBefore int64

	sent, received atomic.Int64

	mu      sync.Mutex
	waiting int64  // the size of a write that has not had its turn
	spans   []span // the writes that the agent may not have acknowledged
}

// span is where a write lies in all that the session sends.
type span struct{ start, end int64 }

func (t *Tunnel) connect(ctx context.Context) (*serverEnd, error) {
	refusedBefore := t.refusals.count.Load()
	stream, err := t.open(ctx)
	if err != nil {
		return nil, t.explain(err)
	}
	return &serverEnd{stream: stream, tunnel: t, refusedBefore: refusedBefore}, nil
}

func (s *serverEnd) Read(p []byte) (int, error) {
	n, err := s.stream.Read(p)
	s.received.Add(int64(n))
	return n, err
}

func (s *serverEnd) Write(p []byte) (int, error) {
	size := int64(len(p))
	if s.sent.Add(size) > bulkUpload {
		s.tunnel.carriedBulk.Store(true)
	}
	s.mu.Lock()
	s.waiting = size
	s.mu.Unlock()

	s.tunnel.writeTurn <- struct{}{}
	defer func() { <-s.tunnel.writeTurn }()
	written, acknowledged := s.tunnel.stream.Progress()
	s.mu.Lock()
	s.waiting = 0
	s.spans = slices.DeleteFunc(s.spans, func(old span) bool { return old.end <= acknowledged })
	s.spans = append(s.spans, span{written, written + size})
	s.mu.Unlock()
	return s.stream.Write(p)
}

// holdsInput reports whether more than a closing message has yet to reach the agent.
func (s *serverEnd) holdsInput() bool {
	_, acknowledged := s.tunnel.stream.Progress()
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.waiting
	for _, write := range s.spans {
		held += max(0, write.end-max(write.start, acknowledged))
	}
	return held > lastMessageSize
}

// awaitClose is the relay's Wait. The agent reports a refusal, a reset and a failure of its own
// as it does the server's close, so this looks for their other signs.
func (s *serverEnd) awaitClose(ctx context.Context, copying *relay.Relay, limit relay.ReplyLimit) error {
	err := copying.Wait(ctx, limit)
	switch {
	case err != nil:
		return err
	case s.received.Load() == 0 && s.tunnel.refusals.count.Load() > s.refusedBefore:
		// A refusal does not name its connection, but comes just before that one's end.
		return datachannel.ErrRefused
	case s.holdsInput():
		return errUnread
	}
	return nil
}

// deliver closes a connection whose client has left, and returns nil once the agent has written all
// of its input to the server's connection. An acknowledgement does not show that: it means only that
// the data is in a 4 MiB buffer, which the agent drops when the session ends. But the agent answers
// our close with its own once that buffer has drained.
func (s *serverEnd) deliver(copying *relay.Relay, limit time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), limit, ErrClogged)
	defer cancel()
	select {
	case <-copying.InputDone():
	case <-copying.ReplyDone():
	case <-ctx.Done():
		return ErrClogged
	}
	if s.sent.Load() == 0 {
		return nil
	}
	if stream, isMultiplexed := s.stream.(*smux.Stream); isMultiplexed {
		go func() { _ = stream.CloseWrite() }() // If it fails, so does the wait.
		return s.awaitClose(ctx, copying, relay.ReplyLimit{})
	}
	// An old agent has no such buffer.
	closed := make(chan error, 1)
	go func() { closed <- s.stream.Close() }()
	select {
	case err := <-closed:
		return err
	case <-ctx.Done():
		return ErrClogged
	}
}

// release does not wait, since the close may be queued behind the uploads of others.
func (s *serverEnd) release() { go func() { _ = s.stream.Close() }() }
