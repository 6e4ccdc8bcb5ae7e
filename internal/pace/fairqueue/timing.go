package fairqueue

import "time"

const (
	// minDelay keeps an error of rounding from making the queue's timer spin.
	minDelay = time.Microsecond
	// forgetAfter is when a rate that was learned stops applying. By then the account's other users
	// may have gone, and to learn it again costs only a few refused calls.
	forgetAfter = 5 * time.Minute
)
