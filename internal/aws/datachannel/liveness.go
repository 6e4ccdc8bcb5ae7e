package datachannel

import (
	"fmt"
	"time"
)

// watch pings the service and counts silences until the websocket or the stream ends.
func (s *socket) watch(resumed bool) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	last := time.Now().Round(0) // the wall clock, which goes on while the machine sleeps
	for ticks := 1; ; ticks++ {
		select {
		case <-s.done:
			return
		case <-s.life.Done():
			return
		case <-ticker.C:
		}
		now := time.Now().Round(0)
		awoken := now.Sub(last) > pingTicks*tick
		last = now

		s.mu.Lock()
		s.pingDue = s.pingDue || awoken || ticks%pingTicks == 0
		if awoken {
			s.silence = deadTicks - deadTicksAwoken
		}
		if resumed && !s.heardAgent && ticks < settleTicks {
			s.ackQueue.repeat(1) // the service may not have been ready to pass on the first
		}
		dead := s.countSilenceLocked()
		if s.pingDue || len(s.ackQueue.owed) > 0 || len(s.out.queue) > 0 {
			s.wakeWriter()
		}
		s.mu.Unlock()

		if dead {
			s.kill(fmt.Errorf("no answer to pings for %v", deadTicks*tick))
		}
	}
}

// countSilenceLocked reports whether the websocket is dead, and ends the stream if the
// agent is.
func (s *socket) countSilenceLocked() bool {
	if s.catchUp.behind {
		s.catchUp.tick()
		s.changed.Broadcast()
	}

	// A pause may end unannounced. Only an answer shows that, so ask for one.
	if s.out.paused && s.established && !s.closing {
		s.askAgentLocked()
	}
	// While the service is silent as well, the websocket is the suspect.
	if (s.out.awaitingAck() || s.out.paused || s.in.hasGap()) && s.silence <= pingTicks {
		s.agentSilence++
		if time.Duration(s.agentSilence)*tick > s.config.ResumeTimeout {
			s.blameAgentLocked()
		}
	}
	s.silence++
	return s.silence >= deadTicks
}

// blameAgentLocked ends the stream, but only once the service has answered a ping. A
// dead websocket looks the same from here, and a resume cures that.
func (s *socket) blameAgentLocked() {
	if s.silence > 0 {
		s.pingDue = true
		return
	}
	s.endLocked(incomplete(fmt.Errorf("the agent has not answered for %v", s.config.ResumeTimeout)))
}

// askAgentLocked makes sure that the agent owes us an acknowledgement. A ping would reach
// only the service.
func (c *Conn) askAgentLocked() {
	if !c.out.idle() {
		return
	}
	size := c.lastSize // a shell would act on any other
	if size == nil {
		size = inertPayload(0)
	}
	c.out.control(payloadSize, size)
}
