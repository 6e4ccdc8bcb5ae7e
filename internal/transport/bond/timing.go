package bond

import "time"

// Both ends.
const (
	// tick is how often a bond with anything under way is looked at. An idle one has no timer.
	tick = 100 * time.Millisecond

	// firstStallTimeout is how long a lane may acknowledge nothing before its chunks go by another.
	firstStallTimeout = time.Second
	// maxStallTimeout is its limit, on a link so slow that stalls prove to be false alarms.
	maxStallTimeout = 8 * time.Second
	// stallTimeoutLife is how long after such an alarm the timeout stays raised.
	stallTimeoutLife = time.Minute

	// stalledLife is how long a stalled lane is kept, in case it catches up. It outlasts the 5 s in
	// which a session finds out that AWS refuses large frames.
	stalledLife = 8 * time.Second

	// A lane's window grows while its queue is short, and shrinks once that is twice as long. Short is two thirds of
	// the round trip, within these bounds: all the queues count against ssh's own window of 2 MiB.
	minShortQueue = 20 * time.Millisecond
	maxShortQueue = 50 * time.Millisecond

	// closeLinger is how long Close waits for the next sign of progress.
	closeLinger = 2 * time.Second
	// resetTimeout is how long the frame that ends a bond may take to leave.
	resetTimeout = 500 * time.Millisecond
	// maxStatedTimeout fits a hello's field.
	maxStatedTimeout = 24 * time.Hour
)

// The client.
const (
	// greetingTimeout outlasts a lost frame or two. Beyond it, the port's server is taken to be another.
	greetingTimeout = 5 * time.Second
	// pingAfter is the silence after which a lane that was bringing data is asked, once, whether
	// it has lost some. An idle lane is never asked, so that the account's idle timeout works.
	pingAfter = 200 * time.Millisecond

	// firstGrowthTicks of backlog come before a second lane, so that a screenful does not get one.
	firstGrowthTicks = 5
	// measureTicks is how long a new set of lanes runs before it is judged.
	measureTicks = 3
	// unusedLife is how long a lane beyond the first is kept with nothing to carry.
	unusedLife = 10 * time.Second

	// firstRetryDelay and maxRetryDelay bound the pauses between lanes that fail.
	firstRetryDelay = 200 * time.Millisecond
	maxRetryDelay   = 5 * time.Second
	// provenAfter is how long a lane must last for its end not to count as such a failure.
	provenAfter = 5 * time.Second
	// regrowAfter is how long a bond keeps its size once more lanes were refused, or did not help.
	regrowAfter = 30 * time.Second
)

// The daemon.
const (
	// helloTimeout allows for the session's own handshake, which comes first.
	helloTimeout = 20 * time.Second
	// maxResumeTimeout caps how long a client may have its connection to sshd kept for it.
	maxResumeTimeout = 30 * time.Minute
	dialTimeout      = 10 * time.Second
	// drainTimeout is how long sshd may take to read what a client sent before it left.
	drainTimeout = 10 * time.Second
	// acceptPause keeps a listener that has run out of descriptors from spinning.
	acceptPause = 100 * time.Millisecond
)
