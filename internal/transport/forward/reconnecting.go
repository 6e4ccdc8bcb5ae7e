package forward

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
)

// longSleep is how long this machine must have slept for a session to be taken for dead.
const longSleep = 20 * time.Second

// A Session carries connections. It is a [Tunnel] or a [Login].
type Session interface {
	Done() <-chan struct{}
	Err() error
	Close() error
	Clogged() bool
	carry(ctx context.Context, c Connection, clientExited <-chan struct{}) error
}

// Reconnecting is a forward that outlives its sessions: when one has ended or is
// clogged, the next connection opens another.
type Reconnecting struct {
	// Life ends the sessions.
	Life context.Context
	Dial func(context.Context) (Session, error)
	// Warn is called with each failure of a session.
	Warn func(what string, err error)
	// Linger is how long a session is kept with no connection. 0 means for as long as it lasts.
	Linger time.Duration
	// ClientExited may be nil. Once it is closed, connections last only until what they sent is delivered.
	ClientExited <-chan struct{}

	mu       sync.Mutex
	current  *session // nil if the next connection is to open one
	sessions sync.WaitGroup
}

// session is one attempt to open a tunnel, which the connections that wait for it share.
type session struct {
	dialled chan struct{} // closed once tunnel and err are set
	tunnel  Session
	err     error

	retired chan struct{}  // closed once it gets no new users
	users   sync.WaitGroup // added to only while it is current
	ended   chan struct{}

	// The Reconnecting's lock guards these.
	inUse    int
	lastUsed time.Time
	idle     *time.Timer
}

// Open makes sure that there is a session.
func (r *Reconnecting) Open() error {
	s := r.join()
	defer r.leave(s)
	return s.err
}

// Rest ends the session if it has no connection, and waits for that.
func (r *Reconnecting) Rest() {
	r.mu.Lock()
	s := r.current
	isUnused := s != nil && s.inUse == 0 && r.retireLocked(s)
	r.mu.Unlock()
	if isUnused {
		<-s.ended
	}
}

// HasSession reports whether there is one, or one is being opened.
func (r *Reconnecting) HasSession() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current != nil
}

// Carry relays one connection, until ctx ends at the latest. ctx must end when Life does.
func (r *Reconnecting) Carry(ctx context.Context, c Connection) {
	c.watch = c.Tally.begin(c.Local)
	defer c.Tally.end(c.watch)
	err := r.try(ctx, c, true)
	if errors.Is(err, errNotOpened) {
		err = r.try(ctx, c, false)
	}
	if errors.Is(err, errNotOpened) {
		c.refuse(err)
	}
	_, isExpected := errors.AsType[expectedError](err)
	switch {
	case errors.Is(err, ErrUndelivered):
		c.Tally.Undelivered.Add(1)
		c.Tally.Failed.Add(1)
	case err == nil || ctx.Err() != nil || errors.Is(err, datachannel.ErrRefused):
		return
	case !isExpected && !errors.Is(err, ErrNotConnected):
		c.Tally.Failed.Add(1)
	}
	c.Warn("closed a connection", err)
}

// try leaves the connection open if, and only if, its error wraps errNotOpened.
func (r *Reconnecting) try(ctx context.Context, c Connection, mayRetry bool) error {
	s := r.join()
	defer r.leave(s)
	if s.err != nil {
		if c.refuse(s.err); c.Answer == nil {
			c.Tally.Undelivered.Add(1) // The client may have sent all that it had while it waited.
		}
		return s.err
	}
	if mayRetry && s.tunnel.Clogged() {
		if r.retire(s) {
			r.Warn("new connections get a new session", ErrClogged)
		}
		return errNotOpened
	}
	err := s.tunnel.carry(ctx, c, cmp.Or[<-chan struct{}](r.ClientExited, c.watch.left))
	if errors.Is(err, errNotOpened) {
		r.retire(s)
	}
	return err
}

// Wait waits until the sessions have ended, which they do with their context.
func (r *Reconnecting) Wait() { r.sessions.Wait() }

// join returns the current session once it has been dialled, with the caller among its users.
func (r *Reconnecting) join() *session {
	r.mu.Lock()
	// Only the wall clock goes on during sleep. The connections that are open may yet resume.
	if s := r.current; s != nil && time.Since(s.lastUsed.Round(0))-time.Since(s.lastUsed) > longSleep {
		r.retireLocked(s)
	}
	if r.current == nil {
		opening := &session{dialled: make(chan struct{}), retired: make(chan struct{}), ended: make(chan struct{})}
		r.current = opening
		r.sessions.Go(func() { r.keep(r.Life, opening) })
	}
	s := r.current
	s.users.Add(1)
	s.inUse, s.lastUsed = s.inUse+1, time.Now()
	if s.idle != nil {
		s.idle.Stop()
	}
	r.mu.Unlock()
	<-s.dialled
	return s
}

func (r *Reconnecting) leave(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s.users.Done()
	if s.inUse--; s.inUse == 0 && r.Linger > 0 && r.current == s {
		s.idle = time.AfterFunc(r.Linger, r.Rest)
	}
}

// retire keeps new connections away from s. It returns false if that was done before.
func (r *Reconnecting) retire(s *session) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.retireLocked(s)
}

func (r *Reconnecting) retireLocked(s *session) bool {
	if r.current != s {
		return false
	}
	r.current = nil
	if s.idle != nil {
		s.idle.Stop()
	}
	close(s.retired)
	return true
}

// keep opens a session, and closes it once it is retired and its users are done.
func (r *Reconnecting) keep(ctx context.Context, s *session) {
	defer close(s.ended)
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
