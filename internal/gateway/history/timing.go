package history

import "time"

const (
	// PollInterval is how often a replica looks for orders, and publishes what has changed.
	PollInterval = 2 * time.Second
	// callTimeout keeps one hung call from using up the time in which an order must take effect.
	callTimeout = 3 * time.Second
	// writeTimeout is longer, since a busy replica's record has a few megabytes.
	writeTimeout = 15 * time.Second

	// heartbeat is how often a replica publishes when nothing has changed.
	heartbeat = 20 * time.Second
	// silentAfter is when a replica is taken to have died. It allows for two lost beats.
	silentAfter = 3*heartbeat + 10*time.Second
	// buryAfter is when the others move its connections into the history.
	buryAfter = time.Hour

	// batchInterval gathers ended connections into few objects, so that history is quick to read.
	// Until then they are in the replica's own record.
	batchInterval = 5 * time.Minute

	// orderLife is how long an order waits for a replica that cannot reach the store.
	orderLife = 7 * 24 * time.Hour
	// clockSkew is how far the operator's clock may be from a replica's.
	clockSkew = time.Minute
)
