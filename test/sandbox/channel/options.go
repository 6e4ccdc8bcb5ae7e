package channel

import (
	"cmp"
	"time"
)

// Options shape a session's network, service and agent. The zero value is the
// real agent, faults included, on a perfect network with no delay.
//
// Where a field has a default, zero selects it and a negative value means none.
type Options struct {
	// Seed, with the session's place in the order of starting, fixes every
	// random choice.
	Seed uint64
	// RTT is the round-trip time between the client and the service. The
	// upgrade costs one, too.
	RTT time.Duration

	// EarlyLoss is how long after HandshakeComplete data is still acknowledged
	// and thrown away. The default is 2 ms.
	EarlyLoss time.Duration
	// DialDelay follows EarlyLoss, and precedes the dial. Until the dial is
	// done, data is dropped unacknowledged. The default is 3 ms.
	DialDelay time.Duration
	// MissedAcks is the share of acknowledgements that the agent overlooks.
	// The default is 0.002.
	MissedAcks float64
	// OddFrames is the chance of each oddity that may precede the handshake: a
	// pause, a start after that pause, a message of unknown type. The default
	// is 0.3.
	OddFrames float64

	// IdleTimeout, if set, is the account's: a session ends, with IdleReason,
	// once no new sequenced frame has passed either way for this long. Pings do
	// not count, and smux's keep-alives do.
	IdleTimeout time.Duration

	// IgnorePings makes the service answer none.
	IgnorePings bool
	// ReusableTokens lets a session's newest token open any number of sockets.
	ReusableTokens bool
	// UpgradeSpendsToken lets a socket that ends before its first message use up the newest token.
	UpgradeSpendsToken bool

	// TerminateReason is channel_closed's Output after TerminateSession.
	TerminateReason string
	// EndNotice is how a socket learns that its session has ended.
	EndNotice EndNotice
	// ResumeEnded issues tokens for a session that has ended. Their sockets get the EndNotice.
	ResumeEnded bool

	// Away is what happens to the agent while the client has no socket.
	Away AwayPolicy
	// Buffer is how many bytes the service holds for a busy agent before it
	// stops reading the socket, pings included. The default is 4 MiB.
	Buffer int
	// SendBuffer is how many bytes the agent's kernel holds for a destination in
	// memory. The agent acknowledges them, though they can still be lost. The default is 2 MiB.
	SendBuffer int
	// MaxPayload, if set, is the largest payload that the service relays.
	MaxPayload int
	// Oversize is what a larger payload leads to.
	Oversize OversizePolicy
	// RateLimit polices the client's uploads.
	RateLimit RateLimit
	// Chunk is the most that the agent sends in one frame. The default is the
	// real agent's 1024. More lets a test reach a large limit in little time.
	Chunk int

	// Up impairs the client's frames, and Down the agent's.
	Up, Down Impairment
	// IdleCut, if set, is a middlebox that resets a socket on which nothing
	// has passed, in either direction, for this long.
	IdleCut time.Duration
	// IdleCutSilently makes that middlebox leave a black hole instead.
	IdleCutSilently bool
}

// AwayPolicy is one of the things that the real service might do while the
// client is disconnected. Under each, frames in flight are lost.
type AwayPolicy int

const (
	// PauseAgent silences the agent until any frame reaches it.
	PauseAgent AwayPolicy = iota
	// DropFrames lets the agent send on, and loses it all.
	DropFrames
	// KeepFrames lets the agent send on, and delivers it all on the next socket.
	KeepFrames
)

// EndNotice is one of the things that the real service might do with the
// socket of a session that has ended.
type EndNotice int

const (
	// SendChannelClosed then closes the websocket.
	SendChannelClosed EndNotice = iota
	// OnlyHangUp closes the websocket with status 1000.
	OnlyHangUp
	// SayNothing leaves it open, and still answers pings.
	SayNothing
)

// OversizePolicy is one of the things that the real service might do with a
// payload that is too large.
type OversizePolicy int

const (
	// DropOversized loses the frame and says nothing.
	DropOversized OversizePolicy = iota
	// CloseOnOversized closes the websocket with status 1009.
	CloseOnOversized
)

// Impairment gives the chances, from 0 to 1, of what can befall one data frame
// or acknowledgement. The service's own frames are spared.
type Impairment struct {
	Loss      float64
	Duplicate float64
	// Reorder holds a frame back until another has passed.
	Reorder float64
}

func (o Options) withDefaults() Options {
	o.EarlyLoss = orDefault(o.EarlyLoss, 2*time.Millisecond)
	o.DialDelay = orDefault(o.DialDelay, 3*time.Millisecond)
	o.MissedAcks = orDefault(o.MissedAcks, 0.002)
	o.OddFrames = orDefault(o.OddFrames, 0.3)
	o.Buffer = orDefault(o.Buffer, 4<<20)
	o.SendBuffer = orDefault(o.SendBuffer, 2<<20)
	o.Chunk = cmp.Or(o.Chunk, chunkSize)
	return o
}

func orDefault[T time.Duration | float64 | int](value, fallback T) T {
	return max(0, cmp.Or(value, fallback))
}
