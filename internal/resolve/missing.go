package resolve

import (
	"cmp"
	"context"
	"errors"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// MissingError is for a group, a service or a database that gives nothing to reach. It matches
// [target.ErrNotFound], so a search goes on in other regions.
type MissingError struct {
	Problem string
	Hint    string
	// Exists says that the name is right, at least in part, which tells more than its absence from another region.
	Exists bool
}

func (e *MissingError) Error() string { return e.Problem }

// Unwrap gives the error its hint.
func (e *MissingError) Unwrap() error {
	return &hint.Error{Problem: e.Problem, Hint: e.Hint, Err: target.ErrNotFound}
}

// mostTelling returns the first error that says that the name exists, or else the first of all.
func mostTelling(notFound []error) error {
	for _, err := range notFound {
		if missing, ok := errors.AsType[*MissingError](err); ok && missing.Exists {
			return err
		}
	}
	return cmp.Or(notFound...)
}

const hintExactName = "Check the name, in which case counts, and the region and the profile."

func isDenied(err error) bool { return err != nil && awsapi.IsDenied(err) }

func clientFor(ctx context.Context, configs awsapi.Source, scope target.Scope) (awsapi.Client, error) {
	config, err := configs.Config(ctx, scope)
	return awsapi.Client{Config: config}, err
}
