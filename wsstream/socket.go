package wsstream

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"go.uber.org/zap"
)

// socket is one websocket's share of a stream. It has one reader, one writer and
// one watcher, and they all end when done is closed.
type socket struct {
	*Conn
	ws   *websocket.Conn
	done chan struct{}

	// Conn.mu guards the rest.
	cause      error // why it died
	draining   bool  // writes fail; read what is left
	stalled    bool  // the reader waits for the application
	heard      bool  // something has arrived
	heardAgent bool
	silence    int // ticks since something arrived
	pongDue    *string
}

// serve runs the stream over ws until either ends.
func (c *Conn) serve(ws *websocket.Conn, resumed bool) *socket {
	s := &socket{Conn: c, ws: ws, done: make(chan struct{})}
	ws.SetPongHandler(func(string) error { s.onControl(nil); return nil })
	ws.SetPingHandler(func(data string) error { s.onControl(&data); return nil })
	ws.SetCloseHandler(func(int, string) error { return nil }) // a reply could block the reader
	if resumed {
		c.mu.Lock()
		c.out.resendAll(time.Now())
		c.receipts.repeat(ackHistory)
		c.catchUp.resumed(time.Now())
		s.pingDue = true // its answer shows that the websocket works, even if the agent is quiet
		c.mu.Unlock()
	}

	var loops sync.WaitGroup
	loops.Go(func() { s.kill(s.readLoop()) })
	loops.Go(s.writeLoop)
	s.watch(resumed)
	if c.life.Err() != nil {
		goodbye := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
		_ = ws.WriteControl(websocket.CloseMessage, goodbye, time.Now().Add(20*time.Millisecond))
	}
	s.kill(c.life.Err())
	abort(ws.NetConn())
	loops.Wait()

	c.mu.Lock()
	if !c.closing {
		c.out.refuseProbe() // it may be what killed the websocket
	}
	c.mu.Unlock()
	c.reportProbe()
	return s
}

func (s *socket) kill(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause == nil && cause != nil {
		s.cause = cause
		close(s.done)
		s.changed.Broadcast()
	}
}

func (s *socket) onControl(ping *string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard, s.silence = true, 0
	if ping != nil {
		s.pongDue = ping
		s.nudgeWriter()
	} else {
		s.pongs++
		s.changed.Broadcast()
	}
}

func (s *socket) readLoop() error {
	var message bytes.Buffer
	for s.awaitRoom() {
		messageType, r, err := s.ws.NextReader()
		if err == nil {
			message.Reset()
			_, err = message.ReadFrom(r)
		}
		if errors.Is(err, websocket.ErrReadLimit) {
			s.fail(incomplete(fmt.Errorf("AWS sent a websocket message over the limit of %d MiB", maxMessageSize>>20)))
		}
		if err != nil {
			return err
		}
		if messageType != websocket.BinaryMessage {
			continue
		}
		f, err := parseFrame(message.Bytes())
		if err != nil {
			s.config.Logger.Debug("dropped a frame", zap.Error(err))
			continue
		}
		s.receive(&f, time.Now())
	}
	return errors.New("the websocket stopped taking writes")
}

// awaitRoom holds the agent back, in the only way there is, while the application
// is not reading. But acknowledgements share the websocket with data, so while we
// wait for any we read on, as far as the inbox allows.
func (s *socket) awaitRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.cause == nil; s.changed.Wait() {
		mustRead := s.out.awaitingAck() || s.draining
		s.stalled = s.in.readyCost >= readAhead && (!mustRead || s.in.full())
		if !s.stalled || s.draining {
			return !s.stalled
		}
	}
	return false
}

func (s *socket) receive(f *frame, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard, s.silence = true, 0
	if s.err != nil {
		return
	}
	switch f.kind {
	case kindOutput:
		s.agentSpoke()
		if err := s.in.add(f); err != nil {
			s.end(incomplete(err))
			return
		}
		// Duplicates too: the agent resends nothing else until this one is answered.
		s.receipts.add(receipt{f.seq, f.id})
		s.catchUp.frameArrived(f.created, now)
		if f.payloadType == payloadData {
			s.dataArrived, s.out.holdFrom = true, time.Time{}
		}
	case kindAck:
		if seq, ok := parseAck(f.payload); ok {
			s.out.ack(seq, now)
			s.agentSpoke()
		}
	case kindPause:
		s.config.Logger.Debug("paused by the service")
		if !s.out.paused {
			s.pausedAt = now
		}
		s.out.pause()
	case kindStart:
		if s.out.paused {
			s.out.resendAll(now)
			if s.in.complete > 0 {
				s.receipts.repeat(ackHistory)
			}
		}
	case kindClosed:
		s.closedByAWS = true
		s.end(s.verdict(closeReason(f.payload), now))
	}
	s.changed.Broadcast()
	s.nudgeWriter()
}

func (s *socket) agentSpoke() {
	s.heardAgent, s.agentSilence = true, 0
	s.out.unpause()
}

func (s *socket) writeLoop() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var buffer []byte
	for {
		messageType, message, wake := s.nextMessage(buffer[:0])
		s.reportProbe()
		if messageType != 0 {
			if err := s.ws.WriteMessage(messageType, message); err != nil {
				s.drain()
				return
			}
			buffer = message
			continue
		}
		if timer.Stop(); !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
		select {
		case <-s.wakeWriter:
		case <-timer.C:
		case <-s.done:
			return
		}
	}
}

// nextMessage appends the next message to buffer. With none to send, its type is
// 0 and wake is as for outbox.next.
func (s *socket) nextMessage(buffer []byte) (messageType int, message []byte, wake time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if pong := s.pongDue; pong != nil {
		s.pongDue = nil
		return websocket.PongMessage, append(buffer, *pong...), wake
	}
	if s.pingDue {
		s.pingDue = false
		return websocket.PingMessage, append(buffer, "keepalive"...), wake
	}
	if owed, ok := s.receipts.take(); ok {
		ack := owed.frame(now)
		return websocket.BinaryMessage, ack.appendTo(buffer), wake
	}
	f, wake := s.out.next(now)
	if f == nil {
		return 0, nil, wake
	}
	s.changed.Broadcast()
	return websocket.BinaryMessage, f.appendTo(buffer), wake
}

// drain lets the reader finish after a failed write: the end of the stream may
// be waiting in the socket.
func (s *socket) drain() {
	_ = s.ws.NetConn().SetReadDeadline(time.Now().Add(drainTimeout))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = true
	s.changed.Broadcast()
}

func (c *Conn) reportProbe() {
	c.mu.Lock()
	refused := c.out.probe.refused
	c.out.probe.refused = false
	c.mu.Unlock()
	if refused {
		c.config.Logger.Info("the service refused a large frame", zap.Int("size", c.config.FrameSize))
		if c.config.OnFrameSizeRefused != nil {
			c.config.OnFrameSizeRefused()
		}
	}
}
