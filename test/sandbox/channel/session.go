package channel

import (
	"cmp"
	"context"
	cryptorand "crypto/rand"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

// Session is the service's side of one session. It outlives its sockets.
type Session struct {
	id, target   string
	agentVersion string
	opts         Options
	wg           *sync.WaitGroup
	serviceLife  context.Context
	agent        *agent
	opened       chan struct{}
	done         chan struct{}

	// mu is never held across I/O or a sleep. It is taken before the agent's.
	mu         sync.Mutex
	socket     *socket // Nil while the client is away.
	token      string
	usedTokens map[string]bool // Every token issued, and whether it was used.
	clientID   string
	reason     string
	presence   presence
	announced  bool // Whether the client is told of the agent's absence.
	random     *rand.Rand
	up         impairer[frame]
	down       impairer[[]byte]
	bucket     bucket
	kept       [][]byte // For the next socket, under KeepFrames.
	stats      Stats
	arrivals   []time.Time // Of the client's data frames in the last second.
}

// presence is the state of the agent's own connection to the service.
type presence int

const (
	agentPresent presence = iota
	agentAway
	agentCutOff // Its websocket is broken, and it sends on regardless.
	agentGone
)

func newSession(ctx context.Context, wg *sync.WaitGroup, spec SessionSpec, opts Options, serial uint64) *Session {
	// A generator for each use keeps one's choices from depending on how
	// goroutines interleave with another's.
	seeds := rand.New(rand.NewPCG(opts.Seed, serial))
	generator := func() *rand.Rand { return rand.New(rand.NewPCG(seeds.Uint64(), seeds.Uint64())) }
	s := &Session{
		id:           spec.ID,
		target:       spec.Target,
		agentVersion: cmp.Or(spec.AgentVersion, DefaultAgentVersion),
		opts:         opts,
		wg:           wg,
		serviceLife:  ctx,
		opened:       make(chan struct{}),
		done:         make(chan struct{}),
		usedTokens:   map[string]bool{},
		random:       generator(),
		up:           impairer[frame]{Impairment: opts.Up, random: generator()},
		down:         impairer[[]byte]{Impairment: opts.Down, random: generator()},
	}
	s.agent = newAgent(ctx, s, spec.plugin(), generator())
	s.agent.noHandshake = spec.Shell != nil && !spec.Shell.shakesHands()
	s.issueToken()
	return s
}

// ID returns the session's id.
func (s *Session) ID() string { return s.id }

// Target returns the target that the session was started for.
func (s *Session) Target() string { return s.target }

// Path returns the path and query of the session's stream URL.
func (s *Session) Path() string { return PathPrefix + s.id + "?role=publish_subscribe" }

// Token returns the newest token. It opens one socket.
func (s *Session) Token() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.token
}

// Opened is closed once a client has first presented a good token.
func (s *Session) Opened() <-chan struct{} { return s.opened }

// Done is closed once the session has ended. Stats says why.
func (s *Session) Done() <-chan struct{} { return s.done }

func (s *Session) issueToken() {
	// Real tokens are longer than the 300 characters of the API's model.
	s.token = strings.Repeat(cryptorand.Text(), 16)
	s.usedTokens[s.token] = false
}

func (s *Session) spendToken() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usedTokens[s.token] = true
}

func (s *Session) resume() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stats.Ending != NotEnded && !s.opts.ResumeEnded {
		return "", ErrEnded
	}
	s.stats.Resumes++
	s.issueToken()
	return s.token, nil
}

// open handles a socket's first message, and makes it the session's socket.
func (s *Session) open(k *socket, m message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.admit(m) {
		k.sendClose(websocket.ClosePolicyViolation, "invalid token")
		return
	}
	s.stats.Sockets++
	if s.stats.Ending != NotEnded {
		s.sendClosed(k)
		return
	}
	if old := s.release(); old != nil {
		old.close()
	}
	s.socket = k
	for _, data := range s.kept {
		k.send(data)
	}
	s.kept = nil
	if s.announced {
		k.send(publicationFrame(typePause))
	}
	if s.stats.Sockets == 1 {
		s.sendOddFrames(k)
		s.wg.Go(s.agent.run)
		close(s.opened)
	}
}

func (s *Session) admit(m message) bool {
	var open openMessage
	if m.kind != websocket.TextMessage || json.Unmarshal(m.data, &open) != nil {
		s.stats.violate("the first message is not JSON text")
		return false
	}
	if used, issued := s.usedTokens[open.TokenValue]; used || !issued {
		s.stats.violate("open message: the token is unknown or already used")
		return false
	}
	if open.TokenValue != s.token {
		return false // An abandoned attempt that arrived late.
	}
	s.usedTokens[s.token] = !s.opts.ReusableTokens
	if err := open.check(); err != nil {
		s.stats.violate("open message: " + err.Error())
	}
	if s.clientID != "" && s.clientID != open.ClientID {
		s.stats.violate("open message: ClientId changed on resuming")
	}
	s.clientID = open.ClientID
	return true
}

func (s *Session) sendOddFrames(k *socket) {
	odd := func() bool { return s.random.Float64() < s.opts.OddFrames }
	if odd() {
		k.send(publicationFrame(typePause))
		if odd() {
			k.send(publicationFrame(typeStart))
		}
	}
	if odd() {
		k.send(serviceFrame(newFrame("message_from_the_future", flagsControl, []byte("{}"))))
	}
}

func (s *Session) detach(k *socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket == k {
		s.release()
	}
}

// release marks the client as away, and returns the socket that it had, if any.
// The caller holds mu.
func (s *Session) release() *socket {
	k := s.socket
	s.socket = nil
	if k != nil && s.opts.Away == PauseAgent {
		s.agent.pause()
	}
	return k
}

func (s *Session) end(ending Ending, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stats.Ending != NotEnded {
		return
	}
	s.stats.Ending, s.reason, s.arrivals = ending, reason, nil
	if k := s.release(); k != nil {
		s.sendClosed(k)
	}
	s.agent.stop()
	close(s.done)
}

func (s *Session) sendClosed(k *socket) {
	switch s.opts.EndNotice {
	case SendChannelClosed:
		k.send(closedFrame(s.id, s.reason))
		k.sendClose(websocket.CloseNormalClosure, "")
	case OnlyHangUp:
		k.sendClose(websocket.CloseNormalClosure, "")
	case SayNothing:
	}
}
