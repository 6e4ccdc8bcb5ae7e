package resolve

import (
	"cmp"
	"errors"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// MissingError means that a group, service or database has nothing to reach. It matches
// [target.ErrNotFound], so a search goes on in other regions.
type MissingError struct {
	Problem string
	Hint    string
	// Exists means that the name is at least partly right. Such an error is preferred to "not found" elsewhere.
	Exists bool
}

func (e *MissingError) Error() string { return e.Problem }

// Unwrap gives the error its hint.
func (e *MissingError) Unwrap() error {
	return &hint.Error{Problem: e.Problem, Hint: e.Hint, Err: target.ErrNotFound}
}

// bestNotFound returns the first error that says that the name exists, or else the first of all.
func bestNotFound(notFound []error) error {
	for _, err := range notFound {
		if missing, ok := errors.AsType[*MissingError](err); ok && missing.Exists {
			return err
		}
	}
	return cmp.Or(notFound...)
}

const hintExactName = "Check the name, in which case counts, and the region and the profile."
