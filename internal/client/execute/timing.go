package execute

import "time"

const (
	// signalGrace is how long an interrupted command has to take its signal before its session ends.
	signalGrace = time.Second

	// stuckAfter is how long a write may take once the run has been stopped. A pager may never read it.
	stuckAfter = time.Second
)
