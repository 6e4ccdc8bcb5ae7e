package channel

import "slices"

// Ending is why a session is over.
type Ending string

// The ways in which a session ends.
const (
	NotEnded          Ending = ""
	Terminated        Ending = "TerminateSession"
	EndedByFlag       Ending = "flag from the client"
	DestinationClosed Ending = "destination closed"
	PortRefused       Ending = "port refused"
	HandshakeFailed   Ending = "handshake failed"
	TimedOut          Ending = "idle timeout"
	// MuxFailed is a missed keep-alive, or data that is not smux.
	MuxFailed       Ending = "smux failed"
	ProcessExited   Ending = "process exited"
	StartFailed     Ending = "process did not start"
	ClosedByService Ending = "closed by the service"
)

// Traffic counts sequenced frames of every payload type, resent ones included,
// and the bytes of their payloads.
type Traffic struct {
	Frames int
	Bytes  int64
}

func (t *Traffic) add(size int) {
	t.Frames++
	t.Bytes += int64(size)
}

// Stats is what has happened in a session so far.
type Stats struct {
	Ending Ending
	// Attached is whether the service believes that the client has a socket.
	Attached bool
	// Sockets counts those opened with a good token.
	Sockets  int
	Resumes  int
	Pings    int
	IdleCuts int

	// Up is what reached the service from the client, and Down what the agent sent.
	Up, Down Traffic
	// Resent is how many of Down's frames were repeats.
	Resent int
	// Delivered is how many bytes the agent wrote to its destination.
	Delivered int64
	// Doubled is how many frames the agent delivered and then could not acknowledge.
	Doubled int
	// EarlyLost is how many bytes of data were acknowledged and thrown away.
	EarlyLost int
	// EarlyDropped is how many frames came before the agent had dialled.
	EarlyDropped int

	// Multiplexed is whether a forwarding session uses smux. Connections and
	// Refused count its dials.
	Multiplexed          bool
	Connections, Refused int
	// Size is the last of a shell session's Resizes.
	Size    Size
	Resizes int
	// Encrypted is whether KMS keys were agreed, and ChallengeAcknowledged
	// whether the challenge was in their context.
	Encrypted, ChallengeAcknowledged bool

	// LargestPayload is the client's largest, oversized or not.
	LargestPayload int
	// Oversized is how many frames exceeded Options.MaxPayload.
	Oversized int
	// OverLimit is how many frames exceeded Options.RateLimit.
	OverLimit int
	// PeakBacklog is the most bytes of frames that have waited for the agent at once.
	PeakBacklog int
	// PeakFrameRate is the most frames of Up that arrived in any one second.
	// On real time, a stall can bunch up frames that were sent evenly.
	PeakFrameRate int

	// Violations are the client's distinct breaches of the protocol.
	Violations []string
}

// maxViolations bounds the list when a client gets every frame wrong.
const maxViolations = 100

func (s *Stats) violate(text string) {
	if len(s.Violations) < maxViolations && !slices.Contains(s.Violations, text) {
		s.Violations = append(s.Violations, text)
	}
}

// Stats returns a snapshot.
func (s *Session) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Attached = s.socket != nil
	stats.PeakBacklog = s.agent.inbox.peakSize()
	stats.Violations = slices.Clone(stats.Violations)
	return stats
}

func (s *Session) count(change func(*Stats)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.stats)
}

func (s *Session) violate(text string) {
	s.count(func(stats *Stats) { stats.violate(text) })
}
