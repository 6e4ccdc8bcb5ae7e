package channel

import (
	"time"

	"github.com/gorilla/websocket"
)

// Bye is the service's hourly close: status 1000 and "Bye", behind whatever is
// already on its way. Like Reset, BlackHole and SendRaw, it reports whether
// there was a socket to act on.
func (s *Session) Bye() bool {
	return s.withSocket(func(*socket) { s.release().sendClose(websocket.CloseNormalClosure, "Bye") })
}

// Reset cuts the socket with a TCP reset. All that is in flight is lost.
func (s *Session) Reset() bool {
	return s.withSocket(func(*socket) { s.release().reset() })
}

// BlackHole makes the current socket swallow everything, pings too. The
// service does not notice: under DropFrames the agent sends on without limit,
// and under PauseAgent until the socket's buffer is full.
func (s *Session) BlackHole() bool {
	return s.withSocket(func(k *socket) { k.blackHole.Store(true) })
}

// SendRaw sends the client data as one binary message.
func (s *Session) SendRaw(data []byte) bool {
	return s.withSocket(func(k *socket) { k.send(data) })
}

func (s *Session) withSocket(act func(*socket)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket == nil {
		return false
	}
	act(s.socket)
	return true
}

// Pause takes the agent away until Unpause. The client gets pause_publication,
// again on each new socket, and its frames are dropped.
func (s *Session) Pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.presence == agentPresent {
		s.presence = agentAway
		s.agent.setOffline(true)
		s.announceAbsence()
	}
}

// Unpause brings the agent back, with start_publication only if announce is set.
func (s *Session) Unpause(announce bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.presence != agentAway {
		return
	}
	s.welcomeBack(announce)
	s.agent.setOffline(false)
}

// CutAgent breaks the agent's own websocket for a time, with pause_publication
// and start_publication only if announce is set. The agent goes on reading its
// destination, and all that it sends is lost. A frame that it delivers meanwhile,
// from its backlog, will be delivered twice. After 6 s the agent stops redialling,
// and the session then ends with the outage, as if cleanly.
func (s *Session) CutAgent(outage time.Duration, announce bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.presence != agentPresent {
		return
	}
	s.presence = agentCutOff
	s.agent.setCutOff(true)
	if announce {
		s.announceAbsence()
	}
	s.wg.Go(func() {
		sleep(s.agent.ctx, outage)
		if outage > redialLimit {
			s.end(ClosedByService, "")
			return
		}
		s.reconnectAgent(announce)
	})
}

// DoubleFrame is CutAgent just after the agent has delivered its next frame. That needs no
// backlog, and happens at the official plugin's pace too.
func (s *Session) DoubleFrame(outage time.Duration) {
	s.agent.afterDelivery.Store(new(func() { s.CutAgent(outage, false) }))
}

func (s *Session) reconnectAgent(announce bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.presence == agentCutOff {
		s.welcomeBack(announce)
		s.agent.setCutOff(false)
	}
}

func (s *Session) welcomeBack(announce bool) {
	s.presence, s.announced = agentPresent, false
	if announce && s.socket != nil {
		s.socket.send(publicationFrame(typeStart))
	}
}

// Vanish kills the agent for good, with pause_publication only if announce is
// set. The service still answers pings and resumes, and never ends the session.
func (s *Session) Vanish(announce bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.presence = agentGone
	s.agent.stop()
	if announce {
		s.announceAbsence()
	}
}

func (s *Session) announceAbsence() {
	s.announced = true
	if s.socket != nil {
		s.socket.send(publicationFrame(typePause))
	}
}

// Close ends the session as AWS does on a timeout: channel_closed, with reason
// as its Output.
func (s *Session) Close(reason string) {
	s.end(ClosedByService, reason)
}

// Impair replaces the Up and Down that the session started with.
func (s *Session) Impair(up, down Impairment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.up.Impairment, s.down.Impairment = up, down
}
