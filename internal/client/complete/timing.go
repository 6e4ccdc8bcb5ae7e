package complete

import "time"

const (
	// cacheLife covers the typing of a few commands. Machines come and go, so it is no longer.
	cacheLife = time.Minute

	// answerWait leaves the rest of a second for starting up and for the shell.
	answerWait = 700 * time.Millisecond

	// fetchLimit ends a fetch that nobody is waiting for any more.
	fetchLimit = 30 * time.Second

	// sweepAge is when the records of credentials that are no longer used are deleted.
	sweepAge = time.Hour
)
