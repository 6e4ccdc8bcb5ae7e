package report

import (
	"errors"
	"strconv"
)

// ErrReported stands for a failure that the user has already been told of.
var ErrReported = errors.New("already reported")

// ExitStatus is a failure that needs no message, such as that of a command we ran.
type ExitStatus int

func (s ExitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// Unwrap keeps it from being reported.
func (ExitStatus) Unwrap() error { return ErrReported }

// Exit returns the error that makes the program exit with a status, which is nil for 0.
func Exit(status int) error {
	if status == 0 {
		return nil
	}
	return ExitStatus(status)
}

// StatusOf returns the exit status for a failure.
func StatusOf(err error) int {
	status, ok := errors.AsType[ExitStatus](err)
	// Unix keeps only the low byte, so a Windows instance's 256 would pass for success.
	if !ok || status&0xff == 0 {
		return 1
	}
	return int(status)
}
