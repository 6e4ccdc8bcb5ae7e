package channel

import "time"

// phase decides the fate of a frame that arrives in order.
type phase int

const (
	losing   phase = iota // Acknowledged and thrown away.
	dropping              // Neither used nor acknowledged.
	running
)

func (a *agent) receive() {
	for f := range a.inbox.all {
		a.mu.Lock()
		if a.paused {
			a.paused = false
			a.changed.Broadcast()
		}
		a.mu.Unlock()

		if f.messageType == typeAcknowledge {
			a.receiveAcknowledgement(f)
		} else {
			a.receiveData(f)
		}
	}
}

func (a *agent) receiveAcknowledgement(f frame) {
	ack, err := parseAcknowledgement(f.payload)
	if err == nil && a.random.Float64() >= a.session.opts.MissedAcks {
		err = a.acknowledged(ack)
	}
	if err != nil {
		a.session.violate("acknowledgement: " + err.Error())
	}
}

func (a *agent) receiveData(f frame) {
	switch {
	case f.sequence < a.expected:
		a.acknowledge(f)
	case f.sequence > a.expected:
		if len(a.early) < maxFrames && !a.isCutOff() {
			a.early[f.sequence] = f
			a.acknowledge(f)
		}
	default:
		a.receiveInOrder(f)
	}
}

// receiveInOrder handles the expected frame, then those that were waiting for it.
func (a *agent) receiveInOrder(f frame) {
	now := a.phase()
	if !a.consume(f, now) {
		return
	}
	if fault := a.afterDelivery.Swap(nil); fault != nil {
		(*fault)()
	}
	if a.isCutOff() {
		// The real agent counts a frame only once it has sent the acknowledgement,
		// so it will deliver the client's next copy as well.
		a.session.count(func(s *Stats) { s.Doubled++ })
		return
	}
	a.touch()
	a.acknowledge(f)
	for {
		a.settle(f, now)
		delete(a.early, a.expected)
		a.expected++
		var waiting bool
		if f, waiting = a.early[a.expected]; !waiting || !a.consume(f, now) {
			return
		}
	}
}

func (a *agent) phase() phase {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.isReady:
		return running
	case a.noHandshake:
		return dropping
	case a.completed.IsZero() || time.Since(a.completed) < a.session.opts.EarlyLoss:
		return losing
	}
	return dropping
}

// consume reports whether the agent is finished with f.
func (a *agent) consume(f frame, now phase) bool {
	switch now {
	case losing:
		if f.payloadType == payloadData {
			a.session.count(func(s *Stats) { s.EarlyLost += len(f.payload) })
		}
		return true
	case dropping:
		a.session.count(func(s *Stats) { s.EarlyDropped++ })
		return false
	}
	return a.plugin.receive(a, f)
}

// settle does what must follow a frame's acknowledgement rather than precede it.
func (a *agent) settle(f frame, now phase) {
	switch {
	case f.payloadType == payloadHandshakeResponse || f.payloadType == payloadChallengeResponse:
		select {
		case a.response <- f:
		default:
		}
	case now == running && a.plugin.endedBy(a, f):
		a.session.end(EndedByFlag, "")
	}
}

func (a *agent) acknowledge(f frame) {
	a.session.fromAgent(acknowledgementOf(f))
}
