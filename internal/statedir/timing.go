package statedir

import "time"

const (
	// lockPoll is how often a file lock is tried, since a wait for one cannot be cancelled.
	lockPoll = 5 * time.Millisecond

	// logLockTimeout is short, since a lost line of the log costs less than a slow login.
	logLockTimeout = 100 * time.Millisecond
)
