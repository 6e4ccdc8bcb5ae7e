package datachannel

import "time"

// The pace of uploads.
const (
	// frameInterval and frameBurst keep any one second below the official
	// plugin's 1000 frames, with room for jitter on the way.
	frameInterval = time.Second / 950
	frameBurst    = 8

	// officialInterval is what the plugin's sleep of 1 ms comes to in practice.
	officialInterval = time.Second / 750

	// minRound gives a round enough frames to judge by, however short the round trip.
	minRound = 20 * time.Millisecond
	// queueDelay is how much longer than usual a whole round's acknowledgements may take.
	queueDelay = 30 * time.Millisecond
	// A delay that outlasts remeasureAfter may be a longer path, and not a queue.
	remeasureAfter = 5 * time.Second
	// After idleAfter, what was learnt about the pace is out of date.
	idleAfter = time.Second

	// After a setback the pace is held down for much longer than the setback cost.
	lossHold  = 500 * time.Millisecond
	cutHold   = 4 * time.Second
	pauseHold = 10 * time.Second
	maxHold   = time.Minute

	// probeTimeout allows for a slow destination, which delays the answer to a large frame.
	probeTimeout = 5 * time.Second
	// reprobeDelay is long enough for a chance fault to have passed.
	reprobeDelay = time.Minute
)

// Sending and resending.
const (
	// The agent acknowledges and discards data for a moment after the handshake.
	// Its first data shows that the moment is over; failing that, we wait. An SSH
	// server nearly always speaks first, so there a longer wait is free.
	earlyDataHold    = 300 * time.Millisecond
	earlyDataHoldSSH = 3 * time.Second

	// minResendDelay keeps jitter on a short path from passing for loss, and
	// maxResendDelay bounds the stall after a run of losses.
	minResendDelay = 100 * time.Millisecond
	maxResendDelay = time.Second

	// pausedInterval spaces the frames that find out whether a pause has ended unannounced.
	pausedInterval = time.Second
)

// Liveness is counted in ticks, not read from the clock, so that time for which the
// process was stopped is not held against the peer.
const (
	tick = time.Second

	// pingTicks keeps middleboxes from forgetting an idle websocket.
	pingTicks = 10
	// deadTicks lets two pings go unanswered.
	deadTicks = 25
	// deadTicksAwoken is short, since after the machine has slept the socket is most likely dead.
	deadTicksAwoken = 5

	// settleTicks is longer than the agent's slowest resend, and than the 2 s for
	// which it waits for acknowledgements before it ends a session.
	settleTicks = 3
)

// Telling whether the end of a stream may have been lost.
const (
	// lateMargin is just under the 2 s for which the agent resends before it gives up.
	lateMargin = 1500 * time.Millisecond
	// lateMemory is longer than an agent with frames to resend would stay silent.
	lateMemory = 10 * time.Second
	// promptAck is a round trip too short to hide much of lateMargin.
	promptAck = 250 * time.Millisecond
	// Two clocks drift apart by less than one part in clockDrift.
	clockDrift = 10_000

	// readingMargin allows for output that the agent had read before it was paused, and
	// sends as soon as it is back.
	readingMargin = time.Second
)

// Opening and resuming.
const (
	// openAttempts is low, since someone is waiting for the first websocket.
	openAttempts = 3

	// defaultResumeTimeout outlasts a change of network or a restart of a VPN.
	defaultResumeTimeout = 10 * time.Minute
	// attemptTimeout keeps an attempt on a dead network from delaying one on the next.
	attemptTimeout = 10 * time.Second

	// Retries begin quickly, for a transient fault. Their limit is low, so that a stream
	// is back soon after its network is.
	firstRetryDelay = 200 * time.Millisecond
	maxRetryDelay   = 3 * time.Second
)

// Closing.
const (
	// drainTimeout is how long a websocket that refuses writes may still be read.
	drainTimeout = 2 * time.Second

	// closeLinger is how long Close waits without progress. It spans two of the slowest resends.
	closeLinger = 2 * time.Second

	// terminateFlagTimeout and terminateTimeout run side by side, and are short because they
	// delay a program's exit. The second may have to cover a new TLS connection.
	terminateFlagTimeout = 500 * time.Millisecond
	terminateTimeout     = 1200 * time.Millisecond

	// closeMessageTimeout is tiny, since the websocket's close message is only a courtesy.
	closeMessageTimeout = 20 * time.Millisecond
)
