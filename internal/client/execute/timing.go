package execute

import "time"

const (
	// longestTurn keeps an agent that is slow to answer from holding up the start of other sessions.
	longestTurn = 10 * time.Second

	// signalGrace is how long an interrupted command has to take its signal before its session ends.
	signalGrace = time.Second

	// stuckAfter is how long a write may take once the run has been stopped. A pager may never read it.
	stuckAfter = time.Second
)
