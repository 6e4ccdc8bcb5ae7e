package budget

import "time"

const (
	// settleInterval is ample time for a packet to get from the socket to its channel's reader.
	settleInterval = time.Second
	// overdraftDelay is long enough for a reader that is merely slow to show some progress.
	overdraftDelay = 3 * time.Second
	// StallTimeout is how long a client may be held back while nothing reads its data. There must be a
	// limit, because a socket that is not read cannot show that its client has gone.
	StallTimeout = time.Minute
)
