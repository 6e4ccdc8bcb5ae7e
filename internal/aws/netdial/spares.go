package netdial

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

// spareLife covers a lookup and StartSession on a slow link. It is short, so that a server
// is unlikely to give up on a silent connection just as we begin to use it.
const spareLife = 5 * time.Second

// spares are connections that were opened before they were needed. Nothing but the handshakes
// is sent on one until it is taken, and nobody waits for one that is not taken.
type spares struct {
	open func(ctx context.Context, address string) (net.Conn, error)

	mu      sync.Mutex
	waiting []*spare // oldest first
}

type spare struct {
	address string
	// claimed ends when the spare is taken or dropped.
	claimed context.Context
	claim   context.CancelFunc
	// abandon gives up a dial that is still under way.
	abandon context.CancelFunc
	// outcome hands the connection over. It is unbuffered, so that one side always owns it.
	outcome   chan outcome
	abandoned <-chan struct{}
}

// An outcome with neither a connection nor an error means that the spare has gone bad.
type outcome struct {
	conn net.Conn
	err  error
}

// add begins to open a connection, and returns at once.
func (s *spares) add(address string) {
	ctx, abandon := context.WithCancel(context.Background())
	next := &spare{address: address, abandon: abandon, abandoned: ctx.Done(), outcome: make(chan outcome)}
	next.claimed, next.claim = context.WithCancel(ctx)
	s.mu.Lock()
	s.waiting = append(s.waiting, next)
	s.mu.Unlock()
	go s.keep(ctx, next)
}

// keep opens a spare, and holds it until it is taken or expires.
func (s *spares) keep(ctx context.Context, kept *spare) {
	defer kept.abandon()
	conn, err := s.open(ctx, kept.address)
	if err == nil && !staysOpen(kept.claimed, conn) {
		go func(bad net.Conn) { _ = bad.Close() }(conn) // Closing TLS can block.
		conn = nil
	}
	if unclaimed := s.remove(kept); !unclaimed {
		select {
		case kept.outcome <- outcome{conn, err}:
			return
		case <-kept.abandoned:
		}
	}
	if conn != nil {
		_ = conn.Close()
	}
}

// staysOpen reports whether conn is still open and silent when claimed ends, if that is within
// spareLife. Data from the server before any request means that it is closing the connection.
func staysOpen(claimed context.Context, conn net.Conn) bool {
	ended := make(chan error, 1)
	go func() {
		_, err := conn.Read(make([]byte, 1))
		ended <- err
	}()
	select {
	case <-ended:
		return false
	case <-time.After(spareLife):
		return false
	case <-claimed.Done():
	}
	if conn.SetReadDeadline(time.Now()) != nil {
		return false
	}
	return errors.Is(<-ended, os.ErrDeadlineExceeded) && conn.SetReadDeadline(time.Time{}) == nil
}

// remove reports whether the spare was still waiting.
func (s *spares) remove(gone *spare) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.waiting)
	s.waiting = slices.DeleteFunc(s.waiting, func(other *spare) bool { return other == gone })
	return len(s.waiting) < before
}

func (s *spares) take(address string) *spare {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.waiting, func(other *spare) bool { return other.address == address })
	if i < 0 {
		return nil
	}
	taken := s.waiting[i]
	s.waiting = slices.Delete(s.waiting, i, i+1)
	taken.claim()
	return taken
}

// dial uses a spare if there is a good one. A spare that is still being opened stands in for the
// dial, failure and all, since a second attempt would double the wait for an error.
func (s *spares) dial(ctx context.Context, _, address string) (net.Conn, error) {
	taken := s.take(address)
	if taken == nil {
		return s.open(ctx, address)
	}
	defer taken.abandon()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-taken.outcome:
		if result.conn == nil && result.err == nil {
			return s.open(ctx, address)
		}
		return result.conn, result.err
	}
}

// drop closes those that have not been taken.
func (s *spares) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, unused := range s.waiting {
		unused.abandon()
	}
	s.waiting = nil
}
