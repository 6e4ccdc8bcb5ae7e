// Package channel imitates the Session Manager data channel: AWS's service, and
// the agent behind it. It shares no code with the client that it tests.
//
// It opens no sockets and starts no processes, so over package memnet it runs
// inside a testing/synctest bubble. Multiplexed forwarding needs care there:
// smux pools channels process-wide, and one from another bubble is fatal. Call
// runtime.GC twice before each such bubble, and run none in parallel.
package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/gorilla/websocket"
)

// PathPrefix comes before a session's id in the path of its stream URL.
const PathPrefix = "/v1/data-channel/"

var (
	// ErrNoSession means that no session has the id.
	ErrNoSession = errors.New("no such session")
	// ErrEnded means that the session is over, and cannot be resumed.
	ErrEnded = errors.New("session has ended")
)

// DefaultAgentVersion is the version of the agent that was observed.
const DefaultAgentVersion = "3.3.0.0"

// SessionSpec describes a session: a plain port session, unless Forwarding or
// Shell is set.
type SessionSpec struct {
	// ID must be unique. If empty, one is made up.
	ID     string
	Target string
	// Port is announced in the handshake. The default is 22.
	Port int
	// Dial connects the agent to its destination. An error is a refused port.
	Dial func(ctx context.Context) (net.Conn, error)
	// Forwarding makes it carry many connections to Port, each with its own Dial.
	Forwarding *Forwarding
	// Shell makes it run a process instead.
	Shell *Shell
	// AgentVersion is DefaultAgentVersion if empty.
	AgentVersion string
	// Options, if set, replace the service's for this session.
	Options *Options
}

func (spec SessionSpec) plugin() plugin {
	port := strconv.Itoa(cmp.Or(spec.Port, 22))
	switch {
	case spec.Shell != nil:
		return &shellPlugin{Shell: *spec.Shell}
	case spec.Forwarding != nil:
		return &forwardPlugin{properties: spec.Forwarding.properties(port), dial: spec.Dial}
	}
	return &portPlugin{port: port, dial: spec.Dial}
}

// Service is the http.Handler for stream URLs. It does not check signatures.
type Service struct {
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu       sync.Mutex
	opts     Options
	sessions []*Session
	byID     map[string]*Session
}

// NewService returns a Service, which must be closed after use.
func NewService(opts Options) *Service {
	ctx, cancel := context.WithCancel(context.Background())
	return &Service{ctx: ctx, cancel: cancel, opts: opts, byID: map[string]*Session{}}
}

// Configure changes the options of the sessions that start from now on.
func (s *Service) Configure(change func(*Options)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.opts)
}

// Start is StartSession. The agent begins when a client first opens the channel.
func (s *Service) Start(spec SessionSpec) *Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	opts := s.opts
	if spec.Options != nil {
		opts = *spec.Options
	}
	if spec.ID == "" {
		spec.ID = fmt.Sprintf("sandbox-%017x", len(s.sessions))
	}
	session := newSession(s.ctx, &s.wg, spec, opts.withDefaults(), uint64(len(s.sessions)))
	s.sessions = append(s.sessions, session)
	s.byID[spec.ID] = session
	return session
}

// Resume is ResumeSession. The new token replaces any unused one.
func (s *Service) Resume(id string) (token string, err error) {
	session := s.Session(id)
	if session == nil {
		return "", ErrNoSession
	}
	return session.resume()
}

// Terminate is TerminateSession. Repeating it is not an error.
func (s *Service) Terminate(id string) error {
	session := s.Session(id)
	if session == nil {
		return ErrNoSession
	}
	session.end(Terminated, session.opts.TerminateReason)
	return nil
}

// Session returns the session with the id, or nil.
func (s *Service) Session(id string) *Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id]
}

// Sessions returns every session, ended or not, oldest first.
func (s *Service) Sessions() []*Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sessions)
}

// Close cuts every socket, ends every session and waits for all goroutines.
func (s *Service) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	for _, session := range s.Sessions() {
		session.end(ClosedByService, "")
	}
	s.wg.Wait()
}

// ServeHTTP upgrades the request, and returns when the socket is gone.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.enter() {
		http.Error(w, "the service is closed", http.StatusServiceUnavailable)
		return
	}
	defer s.wg.Done()

	id, ok := strings.CutPrefix(r.URL.Path, PathPrefix)
	session := s.Session(id)
	if !ok || session == nil {
		http.Error(w, ErrNoSession.Error(), http.StatusNotFound)
		return
	}
	sleep(s.ctx, session.opts.RTT)
	ws, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return // Upgrade has replied.
	}
	newSocket(session, ws).serve(s.ctx)
}

// enter makes Close wait for the caller, unless it is too late for that.
func (s *Service) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.wg.Add(1)
	return true
}
