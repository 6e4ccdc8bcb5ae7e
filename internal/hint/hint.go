// Package hint has the error that says how to fix itself.
package hint

import (
	"errors"
	"fmt"
)

// Error is a failure put in words for people.
type Error struct {
	Problem string // one line: what went wrong
	Hint    string // one line: what to try
	Flags   string // ssm-proxy's global flags that do what Hint says, with spaces and no dashes: "start wait"
	Err     error  // the cause, if any; its text may not be safe to show
}

func (e *Error) Error() string { return e.Problem }

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Problem returns an error that needs no hint, and has no cause behind it.
func Problem(format string, values ...any) error {
	return &Error{Problem: fmt.Sprintf(format, values...)}
}

// Split returns the errors that [errors.Join] has joined, at any depth, so that each can have a line and a hint.
func Split(err error) (parts []error) {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error }) // Only the outermost error counts.
	if !ok || err.Error() != errors.Join(joined.Unwrap()...).Error() {
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		parts = append(parts, Split(part)...)
	}
	return parts
}
