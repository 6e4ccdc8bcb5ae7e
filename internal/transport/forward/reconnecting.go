package forward

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

// Reconnecting is a forward that outlives its sessions: when one has ended or is
// clogged, the next connection opens another.
type Reconnecting struct {
	Dial func(context.Context) (*Tunnel, error)
	// Warn is called with each failure that costs connections, except refusals that cost no data.
	Warn func(what string, err error)
	// ClientExited may be nil. Once it is closed, connections last only until what they sent is delivered.
	ClientExited <-chan struct{}

	failed, undelivered atomic.Bool

	mu       sync.Mutex
	current  *session // nil if the next connection is to open one
	sessions sync.WaitGroup
}

// session is one attempt to open a tunnel, which the connections that wait for it share.
type session struct {
	dialled chan struct{} // closed once tunnel and err are set
	tunnel  *Tunnel
	err     error

	retired chan struct{}  // closed once it gets no new users
	users   sync.WaitGroup // added to only while it is current
}

// Open makes sure that there is a session. Sessions end with ctx.
func (r *Reconnecting) Open(ctx context.Context) error {
	s := r.join(ctx)
	defer s.users.Done()
	return s.err
}

// Carry relays one connection.
func (r *Reconnecting) Carry(ctx context.Context, local Local) {
	s := r.join(ctx)
	if s.err == nil && s.tunnel.Clogged() {
		if r.retire(s) {
			r.Warn("new connections get a new session", ErrClogged)
		}
		s.users.Done()
		s = r.join(ctx)
	}
	defer s.users.Done()

	err := s.err
	if err != nil {
		r.undelivered.Store(true) // The client may have sent all that it had while it waited.
		reset(local)
	} else {
		err = s.tunnel.carry(ctx, local, r.ClientExited)
	}
	if errors.Is(err, ErrUndelivered) {
		r.undelivered.Store(true)
	} else if err == nil || ctx.Err() != nil || errors.Is(err, datachannel.ErrRefused) {
		return
	}
	// A user who sets the reply wait says that such a pause is the end.
	if _, silent := errors.AsType[*relay.SilenceError](err); !silent || s.tunnel.replyWait == 0 {
		r.failed.Store(true)
	}
	r.Warn("closed a connection", err)
}

// Failed reports whether a connection has failed.
func (r *Reconnecting) Failed() bool { return r.failed.Load() }

// Undelivered reports whether a connection has failed with [ErrUndelivered], or got no session.
func (r *Reconnecting) Undelivered() bool { return r.undelivered.Load() }

// Wait waits until the sessions have ended, which they do with their context.
func (r *Reconnecting) Wait() { r.sessions.Wait() }

// join returns the current session once it has been dialled, with the caller among its users.
func (r *Reconnecting) join(ctx context.Context) *session {
	r.mu.Lock()
	if r.current == nil {
		opening := &session{dialled: make(chan struct{}), retired: make(chan struct{})}
		r.current = opening
		r.sessions.Go(func() { r.keep(ctx, opening) })
	}
	s := r.current
	s.users.Add(1)
	r.mu.Unlock()
	<-s.dialled
	return s
}

// retire keeps new connections away from s. It returns false if that was done before.
func (r *Reconnecting) retire(s *session) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != s {
		return false
	}
	r.current = nil
	close(s.retired)
	return true
}

// keep opens a session, and closes it once it is retired and its users are done.
func (r *Reconnecting) keep(ctx context.Context, s *session) {
	s.tunnel, s.err = r.Dial(ctx)
	if s.err != nil {
		r.retire(s)
		close(s.dialled)
		return
	}
	close(s.dialled)

	// Closing is what frees a user who is stuck in a write.
	closeTunnel := sync.OnceValue(s.tunnel.Close)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(StopGrace, func() { _ = closeTunnel() }) })()
	select {
	case <-s.retired:
	case <-ctx.Done():
		r.retire(s)
	case <-s.tunnel.Done():
		r.retire(s)
		if err := s.tunnel.Err(); !errors.Is(err, ErrSessionEnded) && ctx.Err() == nil {
			r.Warn("the session ended, and the next connection opens another", err)
		}
	}
	s.users.Wait()
	if err := closeTunnel(); err != nil {
		r.Warn("cannot end the session", err)
	}
}
