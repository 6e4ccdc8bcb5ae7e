package datachannel

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/wsdial"
)

// socket is one websocket's share of a stream. It has one reader, one writer and
// one watcher, and they all end when done is closed.
type socket struct {
	*Conn
	ws   *websocket.Conn
	done chan struct{}

	// Conn.mu guards the rest.
	cause      error // why it died
	heard      bool  // something has arrived
	heardAgent bool
	silence    int // ticks since something arrived
	pongDue    *string
}

// serve runs the stream over ws until either ends.
func (c *Conn) serve(ws *websocket.Conn, resumed bool) *socket {
	s := &socket{Conn: c, ws: ws, done: make(chan struct{})}
	ws.SetPongHandler(s.onPong)
	ws.SetPingHandler(s.onPing)
	ws.SetCloseHandler(func(int, string) error { return nil }) // a reply could block the reader
	if resumed {
		c.mu.Lock()
		c.out.resendAll(time.Now())
		c.ackQueue.repeat(ackHistory)
		c.catchUp.resumed(time.Now())
		c.command.interrupted(time.Now())
		s.pingDue = true // its answer shows that the websocket works, even if the agent is quiet
		c.mu.Unlock()
	}

	var loops sync.WaitGroup
	loops.Go(func() { s.kill(s.readLoop()) })
	loops.Go(s.writeLoop)
	s.watch(resumed)
	if c.life.Err() != nil {
		closeMessage := websocket.FormatCloseMessage(websocket.CloseNormalClosure, "")
		_ = ws.WriteControl(websocket.CloseMessage, closeMessage, time.Now().Add(closeMessageTimeout))
	}
	s.kill(c.life.Err())
	wsdial.Abort(ws.NetConn())
	loops.Wait()

	c.mu.Lock()
	if !c.closing && c.err == nil {
		c.out.pacer.cut(time.Now())
		c.out.refuseProbe(time.Now()) // it may be what killed the websocket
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

func (s *socket) onPing(data string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heardServiceLocked()
	s.pongDue = &data
	s.wakeWriter()
	return nil
}

func (s *socket) onPong(string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heardServiceLocked()
	return nil
}

func (s *socket) heardServiceLocked() {
	s.heard = true
	s.silence = 0
}

// yield comes before each message, either way, so that a user with many sessions cannot crowd out the rest.
func (s *socket) yield() {
	if s.allowance != nil {
		s.allowance.Yield()
	}
}

// readLoop never waits for the application. An agent that is held back loses
// what it still has to send when its destination closes.
func (s *socket) readLoop() error {
	var message bytes.Buffer
	for {
		messageType, r, err := s.ws.NextReader()
		s.yield()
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
		if end := s.receive(&f, time.Now()); end != nil {
			s.endedByAWS(end)
		}
	}
}

// receive returns the stream's final error, if the frame ends it.
func (s *socket) receive(f *frame, now time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heardServiceLocked()
	if s.err != nil {
		return nil
	}
	switch f.kind {
	case kindOutput:
		s.receiveOutputLocked(f, now)
	case kindAck:
		if seq, ok := parseAck(f.payload); ok {
			if s.out.ack(seq, now) {
				s.lateness.calibrate(f.created, now) // in case the agent's clock has been set back
			}
			s.agentSpokeLocked()
		}
	case kindPause:
		s.config.Logger.Debug("paused by the service")
		if !s.out.paused {
			s.pausedAt = now
		}
		s.out.pause(now)
	case kindStart:
		if s.out.paused {
			s.endPauseLocked(now)
		}
	case kindClosed:
		s.closedByAWS = true
		return s.closeErrorLocked(closeReason(f.payload), now)
	}
	s.changed.Broadcast()
	s.wakeWriter()
	return nil
}

// endPauseLocked repeats whatever the service may have dropped during a pause.
func (s *socket) endPauseLocked(now time.Time) {
	if s.established {
		s.command.interrupted(now)
	}
	if s.dataArrived && now.Sub(s.pausedAt) >= tick {
		s.returnedAt = now
	}
	s.out.resendAll(now)
	if s.in.complete > 0 {
		s.ackQueue.repeat(ackHistory)
	}
}

func (s *socket) receiveOutputLocked(f *frame, now time.Time) {
	s.agentSpokeLocked()
	if !s.in.has(f.seq) {
		s.lateness.newFrame(f.created, now)
	} else if s.lateness.duplicate(f.seq, f.created, now) && now.Sub(s.repeatedAt) >= tick {
		// Otherwise the agent spends the little time that it has on frames that are here.
		s.ackQueue.repeat(ackHistory)
		s.repeatedAt = now
	}
	if err := s.in.add(f); err != nil {
		s.endLocked(incomplete(err))
		return
	}
	// Duplicates too: the agent resends nothing else until this one is answered.
	s.ackQueue.add(receipt{f.seq, f.id})
	s.catchUp.frameArrived(f.created, now)
	if f.payloadType == payloadData {
		s.dataArrived = true
		s.out.holdFrom = time.Time{}
		s.command.outputArrived(f.created.Add(s.catchUp.leastLag))
	}
}

func (s *socket) agentSpokeLocked() {
	if s.out.paused && s.established {
		s.command.interrupted(time.Now())
	}
	s.heardAgent = true
	s.agentSilence = 0
	s.returnedAt = time.Time{}
	s.out.unpause()
}

func (s *socket) writeLoop() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var buffer []byte
	for {
		s.yield()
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
		timer.Stop()
		if !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
		select {
		case <-s.writerWakeup:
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
	if owed, ok := s.ackQueue.take(); ok {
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
}
