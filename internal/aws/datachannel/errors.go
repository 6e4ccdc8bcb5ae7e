package datachannel

import (
	"errors"
	"fmt"
	"net/http"
)

var (
	// ErrIncomplete marks every end of a stream at which data may have been lost.
	ErrIncomplete = errors.New("the data may be incomplete")

	// ErrRefused reports a session that ended before any data passed, which is
	// all that the agent shows of a port on which nothing listens.
	ErrRefused = errors.New("the port refused the connection")

	// ErrCannotResume is what [Config.Resume] wraps when trying again is useless.
	ErrCannotResume = errors.New("the session cannot be resumed")

	// ErrSessionGone is what [Config.Resume] wraps as well when the session has ended.
	ErrSessionGone = errors.New("the session is gone")

	// ErrUnread reports that more data was waiting to be read than could be kept.
	// A stream keeps up to 256 MiB in temporary files, and a process 1 GiB.
	ErrUnread = errors.New("too much data is waiting to be read")
)

// ClosedError reports that AWS ended the session and gave a reason.
type ClosedError struct {
	Reason string
}

func (e *ClosedError) Error() string { return "AWS closed the session: " + e.Reason }

// FastUploadError reports that the session ended during an upload that was faster
// than the official plugin's. The service may have ended it for that reason; a
// [Config.FrameSize] of 1024 rules that out.
type FastUploadError struct {
	Err error
}

func (e *FastUploadError) Error() string { return "during a fast upload, " + e.Err.Error() }

// Unwrap returns how the session ended.
func (e *FastUploadError) Unwrap() error { return e.Err }

// UpgradeError reports an HTTP reply other than a switch to a websocket. It
// leaves out the reply's body, in which AWS may quote a session token.
type UpgradeError struct {
	Host       string
	StatusCode int
}

func (e *UpgradeError) Error() string {
	return fmt.Sprintf("%s refused the websocket with HTTP %d %s", e.Host, e.StatusCode, http.StatusText(e.StatusCode))
}

func incomplete(cause error) error {
	return fmt.Errorf("%w; %w", cause, ErrIncomplete)
}
