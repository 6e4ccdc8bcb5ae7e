package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// subsystemTimeout allows for login scripts that are slow.
const subsystemTimeout = time.Minute

// A Connector logs in to the instance. If the copy can do without the session, it should
// try once in its turn, and fail with [ErrThrottled] or [pace.ErrBusy] if the quota is used up.
type Connector func(ctx context.Context, optional bool) (Login, error)

// ErrThrottled says that the account's quota of new sessions is used up for the moment.
var ErrThrottled = errors.New("throttled")

// A Login is an SSH connection.
type Login struct {
	Client *ssh.Client
	Stream Stream
	// Handshake is how long the instance took over it, without the time to reach the instance.
	Handshake time.Duration
}

// A Stream is what carries an SSH connection.
type Stream interface {
	// Traffic returns the bytes read and written so far.
	Traffic() int64
	// Abort closes the stream at once.
	Abort()
}

// session is one SFTP connection.
type session struct {
	files     fileSystem
	stream    Stream
	handshake time.Duration

	life context.Context // its cause is why the session was dropped
	end  context.CancelCauseFunc

	mu      sync.Mutex
	pending map[*time.Time]struct{} // when each operation under way began
	// stallPauses counts the operations that are waiting for something other than the session.
	stallPauses  int
	stallResumed time.Time // when the last of them ended

	// traffic is the stream's count at each of the latest ticks. The pool owns it.
	traffic []int64
}

func newSession(files fileSystem, stream Stream, handshake time.Duration) *session {
	s := &session{files: files, stream: stream, handshake: handshake, pending: map[*time.Time]struct{}{}}
	s.life, s.end = context.WithCancelCause(context.Background())
	return s
}

func (c Connector) open(ctx context.Context, optional bool) (*session, error) {
	login, err := c(ctx, optional)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, subsystemTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, login.Stream.Abort)()
	files, err := remoteOver(login.Client)
	if err != nil {
		login.Stream.Abort()
		return nil, &hint.Error{
			Problem: fmt.Sprintf("cannot start SFTP: %v", err),
			Hint:    "Check that sshd has its sftp subsystem, and that the user's login scripts print nothing.",
		}
	}
	s := newSession(files, login.Stream, login.Handshake)
	go func() { s.end(cmp.Or(login.Client.Wait(), net.ErrClosed)) }()
	return s, nil
}

// track notes an operation until done is called, so that a session that is slow over it can be noticed.
func (s *session) track() (done func()) {
	began := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending[&began] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.pending, &began)
	}
}

// pauseStallTimer keeps the session from counting as slow until resume is called.
func (s *session) pauseStallTimer() (resume func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stallPauses++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stallPauses--
		s.stallResumed = time.Now()
	}
}

// waited is the age of the oldest operation under way, since the stall timer was last paused.
func (s *session) waited() (longest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stallPauses > 0 {
		return 0
	}
	for began := range s.pending {
		longest = max(longest, time.Since(*began))
	}
	return min(longest, time.Since(s.stallResumed))
}

// broken tells a failure of the session from a failure of a file, by trying the session.
func (s *session) broken() bool {
	if s.life.Err() == nil {
		if _, err := s.files.RealPath("."); err != nil {
			s.end(err)
		}
	}
	return s.life.Err() != nil
}

// sample notes the traffic at a tick.
func (s *session) sample() {
	const kept = int(maxStallTimeout / tick)
	s.traffic = append(s.traffic[max(0, len(s.traffic)-kept):], s.stream.Traffic())
}

// speed is in bytes a second, over the latest ticks.
func (s *session) speed(ticks int) float64 {
	last := len(s.traffic) - 1
	ticks = min(ticks, last)
	if ticks <= 0 {
		return 0
	}
	return float64(s.traffic[last]-s.traffic[last-ticks]) / (time.Duration(ticks) * tick).Seconds()
}
