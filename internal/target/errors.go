package target

import (
	"errors"
	"fmt"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// The error of a lookup wraps one of these if it found no target, or several where one was wanted.
var (
	ErrNotFound  = errors.New("no instance matches")
	ErrAmbiguous = errors.New("several instances match")
)

// ErrNoRegion is wrapped by the error for a scope that ends up with no region.
var ErrNoRegion = errors.New("no AWS region is set")

// NoRegion returns that error.
func NoRegion() *hint.Error {
	const fix = "Set AWS_REGION, or give the profile a region."
	return &hint.Error{Problem: ErrNoRegion.Error(), Hint: fix, Err: ErrNoRegion}
}

// NotAnID is the error for a text that is given as an id, or is likely a mistyped one.
func NotAnID(text string) *hint.Error {
	return &hint.Error{
		Problem: fmt.Sprintf("%q is not an instance id", text),
		Hint:    "An id is i- and 8 or 17 hex digits, or mi- and 17.",
		Err:     ErrNotFound,
	}
}
