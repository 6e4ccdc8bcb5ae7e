package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/wsdial"
)

const (
	// pongTimeout is how long to wait for a first pong before assuming that the endpoint sends none.
	pongTimeout = 10 * time.Second
	// closeTimeout bounds the delivery of what is still on its way at Close.
	closeTimeout = 15 * time.Second
)

// maxFrame is a whole TLS record, and far below the 65,000 bytes that the AWS CLI sends.
const maxFrame = 16 << 10

// A stream is a tunnel's websocket as a [transport.Stream]. A pipe in each direction gives it
// deadlines that, unlike a websocket's, do not break it. It holds one frame each way.
type stream struct {
	tunnel
	ws       *websocket.Conn
	incoming net.Conn
	outgoing net.Conn // An empty write asks for a ping.

	sent       atomic.Bool
	sendFailed atomic.Bool
	closed     atomic.Bool

	syncMu   sync.Mutex   // lets one Sync run at a time
	asked    atomic.Int64 // the number of the latest ping that Sync wants
	answered atomic.Int64 // the number in the latest pong, or 0
	ponged   chan struct{}

	greeted   chan struct{} // is closed at the first byte
	ended     chan struct{}
	endErr    error // is set before ended is closed
	endedWell bool  // is set with it, if the endpoint sent an orderly close

	closeOnce func() error
}

func newStream(ws *websocket.Conn, about tunnel) *stream {
	s := &stream{
		tunnel:  about,
		ws:      ws,
		ponged:  make(chan struct{}, 1),
		greeted: make(chan struct{}),
		ended:   make(chan struct{}),
	}
	s.closeOnce = sync.OnceValue(s.deliverAndClose)
	s.asked.Store(1) // The first ping shows whether the endpoint answers any.
	ws.SetPongHandler(s.notePong)
	var received, toSend net.Conn
	s.incoming, received = net.Pipe()
	s.outgoing, toSend = net.Pipe()
	go s.send(toSend)
	go s.receive(received, toSend)
	return s
}

func (s *stream) notePong(text string) error {
	number, err := strconv.ParseInt(text, 10, 64)
	if err == nil && number > s.answered.Load() {
		s.answered.Store(number)
	}
	select {
	case s.ponged <- struct{}{}:
	default:
	}
	return nil
}

func (s *stream) send(from net.Conn) {
	defer func() { _ = from.Close() }()
	ping := func(number int64) error {
		return s.ws.WriteMessage(websocket.PingMessage, strconv.AppendInt(nil, number, 10))
	}
	pings := int64(1)
	_ = ping(pings) // The reader meets any failure too.
	buffer := make([]byte, maxFrame)
	for {
		n, err := from.Read(buffer)
		switch {
		case err != nil:
			_ = s.ws.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
			return
		case n == 0:
			pings++
			_ = ping(pings)
		case s.ws.WriteMessage(websocket.BinaryMessage, buffer[:n]) != nil:
			s.sendFailed.Store(true)
			return
		}
	}
}

func (s *stream) receive(to, toSend net.Conn) {
	received, err := s.copyFrames(to)
	s.endErr = s.explainEnd(err, traffic{received: received, sendFailed: s.sendFailed.Load()})
	s.endedWell = websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseNoStatusReceived)
	close(s.ended)
	_ = to.Close()
	_ = toSend.Close()
	s.cut()
}

// copyFrames returns when the websocket ends. Once the stream is closed, it discards what comes.
func (s *stream) copyFrames(to net.Conn) (received bool, _ error) {
	buffer := make([]byte, maxFrame)
	for {
		kind, frame, err := s.ws.NextReader()
		if err != nil {
			return received, err
		}
		if kind != websocket.BinaryMessage {
			return received, errTextFrame
		}
		for err == nil {
			var n int
			n, err = frame.Read(buffer)
			if n == 0 {
				continue
			}
			if !received {
				received = true
				close(s.greeted)
			}
			_, _ = to.Write(buffer[:n])
		}
		if !errors.Is(err, io.EOF) {
			return received, err
		}
	}
}

// awaitGreeting fails only if the tunnel ends before its first byte. Silence proves nothing.
func (s *stream) awaitGreeting(ctx context.Context, limit time.Duration) error {
	select {
	case <-s.greeted:
	case <-time.After(limit):
	case <-s.ended:
		return s.endErr
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.incoming.Read(p)
	switch {
	case err != nil && s.closed.Load():
		return n, net.ErrClosed
	case errors.Is(err, io.EOF):
		return n, s.endErr
	}
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.sent.Store(true)
	n, err := s.outgoing.Write(p)
	return n, s.explainWrite(err)
}

// explainWrite does not wait for the end, which comes only once all before it has been read.
func (s *stream) explainWrite(err error) error {
	if !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	if s.closed.Load() {
		return net.ErrClosed
	}
	select {
	case <-s.ended:
		if !errors.Is(s.endErr, io.EOF) {
			return s.endErr
		}
	default:
	}
	return fmt.Errorf("the tunnel through %s has ended; %w", s.route.EndpointID, datachannel.ErrIncomplete)
}

// Sync waits until the endpoint has answered a ping that followed the data. It cannot confirm the last hop.
func (s *stream) Sync() error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	if _, err := s.outgoing.Write(nil); err != nil {
		return s.explainWrite(err)
	}
	wanted := s.asked.Add(1)
	timeout := time.After(pongTimeout)
	for s.answered.Load() < wanted {
		select {
		case <-s.ponged:
		case <-timeout:
			if s.answered.Load() == 0 {
				return nil
			}
		case <-s.ended:
			if s.answered.Load() < wanted {
				return s.explainWrite(io.ErrClosedPipe)
			}
		}
	}
	return nil
}

// Close sends a close frame after the data, and waits for the endpoint's own.
func (s *stream) Close() error { return s.closeOnce() }

func (s *stream) deliverAndClose() error {
	if s.closed.Swap(true) {
		return nil
	}
	defer s.Abort()
	_ = s.incoming.Close()
	_ = s.outgoing.Close()
	select {
	case <-s.ended:
		if !s.sent.Load() || s.endedWell && !s.sendFailed.Load() {
			return nil
		}
	case <-time.After(closeTimeout):
	}
	return fmt.Errorf("%s did not confirm the tunnel's end; %w", s.route.EndpointID, datachannel.ErrIncomplete)
}

// Abort ends the tunnel at once.
func (s *stream) Abort() {
	s.closed.Store(true)
	s.cut()
	_ = s.incoming.Close()
	_ = s.outgoing.Close()
}

// ID is the endpoint's, since AWS gives a tunnel none.
func (s *stream) ID() string { return s.route.EndpointID }

func (s *stream) LocalAddr() net.Addr { return s.ws.LocalAddr() }

func (s *stream) RemoteAddr() net.Addr { return s.ws.RemoteAddr() }

func (s *stream) SetDeadline(t time.Time) error {
	return cmp.Or(s.SetReadDeadline(t), s.SetWriteDeadline(t))
}

func (s *stream) SetReadDeadline(t time.Time) error { return s.incoming.SetReadDeadline(t) }

func (s *stream) SetWriteDeadline(t time.Time) error { return s.outgoing.SetWriteDeadline(t) }

// cut closes the socket without waiting for TLS.
func (s *stream) cut() { wsdial.Abort(s.ws.NetConn()) }
