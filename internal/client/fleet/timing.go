package fleet

import "time"

const (
	// answerLimit keeps one place that hangs from holding up the others. It is for each call, with
	// its retries, so that a large fleet may take as many pages as it needs.
	answerLimit = 20 * time.Second

	// agentsLimit is how long the picker waits to learn which matches are online.
	agentsLimit = 2 * time.Second
)
