// Package transport says what a way to reach a target must do. Each way is a package below it.
package transport

import (
	"context"
	"errors"
	"net"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Kind is the name by which a user chooses a Transport.
type Kind string

// The kinds of Transport.
const (
	SSM      Kind = "ssm"
	Bond     Kind = "bond"
	Endpoint Kind = "endpoint"
)

// ErrUnreachable is wrapped by the error for a target that is down, or that has no route.
var ErrUnreachable = errors.New("the target cannot be reached")

// IsUnreachable reports whether a dial failed for a reason that is the target's own, so that another may work.
func IsUnreachable(err error) bool {
	return errors.Is(err, ErrUnreachable) || awsapi.IsNotConnected(err)
}

// TryEach calls dial for one candidate after another, for as long as they are unreachable.
// It returns the last that it tried, and that one's error.
func TryEach[T any](candidates []T, dial func(T) error) (tried T, err error) {
	for _, tried = range candidates {
		if err = dial(tried); !IsUnreachable(err) {
			break
		}
	}
	return tried, err
}

// A Transport connects to a port on a target.
type Transport interface {
	// Dial's context has no effect on the stream that it returns.
	Dial(ctx context.Context, to target.Target, port int) (Stream, error)
}

// A Stream is a connection that has no half-close. Read returns io.EOF only if there is no
// sign of loss, and Close first delivers what was written.
type Stream interface {
	net.Conn

	// Sync waits until the far end has taken all that has been written.
	Sync() error
	// Abort closes the stream without waiting to deliver anything.
	Abort()
	// ID is the name by which AWS's console and logs know the stream.
	ID() string
}

// Func makes a Transport of a function.
type Func func(ctx context.Context, to target.Target, port int) (Stream, error)

// Dial calls f.
func (f Func) Dial(ctx context.Context, to target.Target, port int) (Stream, error) {
	return f(ctx, to, port)
}
