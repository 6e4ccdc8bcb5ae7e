package bond

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

const (
	oneWay = 15 * time.Millisecond
	// The agent sends a piece of 1 KiB each 1.25 ms, which is 0.8 MB/s.
	piece      = 1024
	pieceTime  = 1250 * time.Microsecond
	dialTime   = 250 * time.Millisecond
	testPort   = 22
	testResume = 10 * time.Minute
)

// A world is a daemon, and sessions that lead to it, on fake time.
type world struct {
	t        *testing.T
	server   *Server
	listener *memnet.Listener
	running  sync.WaitGroup

	// These are set before the first dial.
	serve func(*memnet.Conn)
	// fault decides what becomes of each burst of pieces. It is called under mu, and may be nil.
	fault func() fault
	// sharedLink makes all sessions together as slow as one.
	sharedLink bool
	// version1 has the daemon offer no other.
	version1 bool

	mu       sync.Mutex // guards the rest
	sessions []*session
	dialErr  error
	linkFree time.Time
}

type fault int

const (
	noFault fault = iota
	dies
	stalls
	stallsForGood
	doubles
	losesPiece
	losesTail
)

func inWorld(t *testing.T, serve func(*memnet.Conn), test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, listener: memnet.Listen(), serve: serve}
		w.server = &Server{Port: testPort, Logger: slog.New(slog.DiscardHandler), Dial: w.dialDestination}
		ctx, stop := context.WithCancel(t.Context())
		w.running.Go(func() { w.server.Serve(ctx, w.listener) })
		defer w.running.Wait()
		defer w.endSessions(nil)
		defer stop()
		test(t, w)
	})
}

func (w *world) dialDestination(context.Context) (Destination, error) {
	near, far := memnet.Pipe()
	w.running.Go(func() {
		w.serve(far)
		_ = far.Close()
	})
	return near, nil
}

// A session is the client's end of a lane. Like loopback, it takes megabytes from the daemon at once.
type session struct {
	*memnet.Conn
	cut   func()
	ended chan struct{}
	cause error // set before it is cut
	// hungUp says that the daemon closed its end, upon which the service closes the session.
	hungUp atomic.Bool
}

func (s *session) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		<-s.ended
		if s.cause != nil {
			err = s.cause
		} else if s.hungUp.Load() {
			err = ErrSessionClosed
		}
	}
	return n, err
}

func (w *world) dial(ctx context.Context, _ bool) (Link, error) {
	time.Sleep(dialTime)
	w.mu.Lock()
	err := w.dialErr
	w.mu.Unlock()
	if err != nil {
		return nil, err
	}
	daemon, err := w.listener.DialContext(ctx, "", "")
	if err != nil {
		return nil, err
	}
	if w.version1 {
		daemon = &version1Daemon{Conn: daemon}
	}
	near, far := memnet.Pipe()
	s := &session{Conn: near, ended: make(chan struct{})}
	s.cut = sync.OnceFunc(func() {
		close(s.ended)
		_ = far.Close()
		_ = daemon.Close()
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sessions = append(w.sessions, s)
	w.running.Go(func() { w.carry(s, far, daemon, pieceTime) })
	w.running.Go(func() { w.carry(s, daemon, far, pieceTime/16) })
	return s, nil
}

type burst struct {
	data []byte
	due  time.Time
}

func (w *world) carry(s *session, to io.Writer, from io.Reader, eachPiece time.Duration) {
	defer s.cut()
	bursts := make(chan burst, 1000)
	w.running.Go(func() {
		defer close(bursts)
		var free time.Time
		buffer := make([]byte, 8*piece)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				if errors.Is(err, io.EOF) {
					s.hungUp.Store(true)
				}
				return
			}
			free = w.reserve(free, eachPiece*time.Duration(n)/piece)
			select {
			case bursts <- burst{bytes.Clone(buffer[:n]), free.Add(oneWay)}:
			case <-s.ended:
				return
			}
		}
	})

	isLosing := false
	for b := range bursts {
		wait := time.Until(b.due)
		befalls := w.nextFault()
		switch befalls {
		case dies:
			return
		case stalls:
			wait += 3 * time.Second
		case stallsForGood:
			wait = 30 * time.Second // A session finds a dead websocket in that time.
		case doubles:
			b.data = append(b.data, b.data[max(0, len(b.data)-piece):]...)
		case losesPiece:
			b.data = b.data[min(len(b.data), piece):]
		case losesTail:
			isLosing = true
		case noFault:
		}
		select {
		case <-time.After(wait):
		case <-s.ended:
			return
		}
		if befalls == stallsForGood {
			return
		}
		if !isLosing {
			_, _ = to.Write(b.data)
		}
	}
}

// reserve returns when a burst will have left.
func (w *world) reserve(free time.Time, takes time.Duration) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sharedLink {
		free = w.linkFree
	}
	w.linkFree = time.Now().Add(max(0, time.Until(free)) + takes)
	return w.linkFree
}

func (w *world) nextFault() fault {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fault == nil {
		return noFault
	}
	return w.fault()
}

func (w *world) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) outliveSessions() {
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	w.server.OutliveSessions = true
}

func (w *world) endSessions(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sessions {
		if s.isOpen() {
			s.cause = cause
			s.cut()
		}
	}
}

func (s *session) isOpen() bool {
	select {
	case <-s.ended:
		return false
	default:
		return true
	}
}

func (w *world) count() (started, open int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sessions {
		if s.isOpen() {
			open++
		}
	}
	return len(w.sessions), open
}

var errDenied = errors.New("denied")

func (w *world) dialer(lanes int) Dialer {
	return Dialer{
		Dial:          w.dial,
		IsFinal:       func(err error) bool { return errors.Is(err, errDenied) },
		Port:          testPort,
		MaxLanes:      lanes,
		ResumeTimeout: testResume,
	}
}

// open returns a bond that the daemon knows of.
func (w *world) open(lanes int) *Conn {
	w.t.Helper()
	first, err := w.dial(w.t.Context(), false)
	must(w.t, err)
	c, err := w.dialer(lanes).Open(w.t.Context(), first)
	must(w.t, err)
	w.t.Cleanup(c.Abort)
	time.Sleep(2 * oneWay)
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(seed byte) io.Reader { return rand.NewChaCha8([32]byte{seed}) }

func echo(conn *memnet.Conn) { _, _ = io.Copy(conn, conn) }

func flood(conn *memnet.Conn) { _, _ = io.Copy(conn, noise(0)) }

func wantEcho(t *testing.T, c io.ReadWriter) {
	t.Helper()
	_, err := io.WriteString(c, "hello")
	must(t, err)
	got := make([]byte, len("hello"))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != "hello" {
		t.Fatalf("got %q, %v", got, err)
	}
}

// readFor reads a flood for a time, checks it against want, and returns its speed in MB/s.
func readFor(t *testing.T, c *Conn, want io.Reader, duration time.Duration) float64 {
	t.Helper()
	must(t, c.SetReadDeadline(time.Now().Add(duration)))
	got := make([]byte, 32<<10)
	expected := make([]byte, len(got))
	total := 0
	for {
		n, err := c.Read(got)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return float64(total) / 1e6 / duration.Seconds()
		}
		must(t, err)
		_, _ = want.Read(expected[:n])
		if !bytes.Equal(got[:n], expected[:n]) {
			t.Fatalf("the data differ after %d bytes", total)
		}
		total += n
	}
}
