package store

import "time"

const (
	// callTimeout covers a call to S3 with its retries. A login may be waiting for it.
	callTimeout = 5 * time.Second
	// slowestTransfer, in bytes a second, sets how much longer a call may take for its size.
	slowestTransfer = 256 << 10
	// maxAttempts and maxBackoff let a call to a server that refuses connections fail within a second.
	maxAttempts = 3
	maxBackoff  = 300 * time.Millisecond
)

func timeoutFor(size int64) time.Duration {
	return callTimeout + time.Duration(size/slowestTransfer)*time.Second
}
