package bond

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Server is the daemon. It puts each bond together, and relays it to one destination.
type Server struct {
	// Dial connects to the destination, whose port is Port.
	Dial   func(context.Context) (Destination, error)
	Port   uint16
	Logger *slog.Logger
	// OutliveSessions lets a bond go on after the service has closed one of its sessions.
	OutliveSessions bool

	bondCount atomic.Int32
	lanes     atomic.Int32

	mu sync.Mutex // guards the rest
	// bonds are found by a digest, so that the time of a lookup says nothing of a secret.
	bonds   map[[sha256.Size]byte]*Conn
	pending []net.Conn // that have not said hello, from the oldest
}

// A Destination is a connection with half-close.
type Destination interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// DialTCP returns a Server's Dial for an address.
func DialTCP(address string) func(context.Context) (Destination, error) {
	return func(ctx context.Context) (Destination, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		tcp := conn.(*net.TCPConn)
		_ = tcp.SetReadBuffer(socketBuffer) // Without it, echoes are only slower.
		return tcp, nil
	}
}

var errStopping = errors.New("ssm-bondd is stopping")

// Serve returns when ctx ends or the listener is closed, having ended every bond.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.Logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		s.addPending(socket)
		connections.Go(func() { s.serve(ctx, socket) })
	}
}

// addPending makes room by closing the oldest connection that has not said hello,
// so that silent peers cannot lock a client out.
func (s *Server) addPending(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pending) == maxPending {
		_ = s.pending[0].Close()
		s.pending = s.pending[1:]
	}
	s.pending = append(s.pending, socket)
}

func (s *Server) removePending(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = slices.DeleteFunc(s.pending, func(other net.Conn) bool { return other == socket })
}

func (s *Server) serve(ctx context.Context, socket net.Conn) {
	offer := greeting{oldest: oldestVersion, newest: newestVersion, port: s.Port, full: s.isFull()}
	_, _ = rand.Read(offer.secret[:])
	link, hello, err := awaitHello(ctx, socket, offer)
	s.removePending(socket)
	if err != nil {
		_ = socket.Close()
		return
	}

	var created *Conn
	switch {
	case hello.version < oldestVersion || hello.version > newestVersion:
		err = fmt.Errorf("ssm-bondd does not speak version %d", hello.version)
	case hello.joins:
		err = s.join(hello.secret, link)
	case hello.secret != offer.secret:
		err = errors.New("that is not the secret which this lane was given")
	default:
		created, err = s.create(hello, link)
	}
	if err != nil {
		_ = socket.SetWriteDeadline(time.Now().Add(resetTimeout))
		_, _ = socket.Write(link.encoder.append(nil, frame{kind: kindReset, data: []byte(err.Error())}))
		_ = socket.Close()
		return
	}
	if created != nil {
		s.relay(ctx, created)
		s.remove(hello.secret)
	}
}

func (s *Server) isFull() bool {
	// New bonds stop short of the cap on lanes, which leaves those that exist room to recover.
	return s.bondCount.Load() >= maxBonds || s.lanes.Load() >= maxLanesInAll*3/4
}

func awaitHello(ctx context.Context, socket net.Conn, offer greeting) (*link, frame, error) {
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	_ = socket.SetDeadline(time.Now().Add(helloTimeout))
	if _, err := socket.Write(offer.encode()); err != nil {
		return nil, frame{}, err
	}
	greeted := &link{Link: socket, name: offer.secret, decoder: decoder{from: bufio.NewReader(socket)}}
	hello, err := greeted.decoder.next()
	if err != nil {
		return nil, hello, err
	}
	if hello.kind != kindHello {
		return nil, hello, errGarbled
	}
	return greeted, hello, socket.SetDeadline(time.Time{})
}

// window divides the memory among the bonds.
func (s *Server) window() int {
	return min(max(sharedWindow/int(max(s.bondCount.Load(), 1)), firstWindow), maxWindow)
}

func (s *Server) create(hello frame, first *link) (*Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isFull() {
		return nil, ErrFull
	}
	c := newConn(s.window, false, min(hello.resumeTimeout, maxResumeTimeout))
	if !s.OutliveSessions {
		c.closeWatcher = &closeWatcher{conn: c, version: hello.version}
	}
	if s.bonds == nil {
		s.bonds = map[[sha256.Size]byte]*Conn{}
	}
	s.bonds[sha256.Sum256(hello.secret[:])] = c
	s.bondCount.Add(1)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.workers.Go(c.keepTime)
	c.attachLocked(s.count(first))
	return c, nil
}

func (s *Server) remove(key secret) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.bonds, sha256.Sum256(key[:]))
	s.bondCount.Add(-1)
}

var errUnknownBond = errors.New("there is no such bond; it has ended, or ssm-bondd has restarted")

func (s *Server) join(key secret, joining *link) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.bonds[sha256.Sum256(key[:])]
	if c == nil {
		return errUnknownBond
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return errUnknownBond
	}

	// At a cap, the new lane takes the place of one of the same bond's.
	lanes := c.machine.lanes
	isCrowded := s.lanes.Load() >= maxLanesInAll
	if len(lanes) >= maxLanesPerBond || isCrowded && len(lanes) > 0 {
		c.dropLocked(lanes[max(0, slices.IndexFunc(lanes, (*lane).isStalled))])
	}
	c.attachLocked(s.count(joining))
	return nil
}

// count has a link counted until it is closed.
func (s *Server) count(counted *link) *link {
	s.lanes.Add(1)
	counted.onClose = func() { s.lanes.Add(-1) }
	return counted
}
