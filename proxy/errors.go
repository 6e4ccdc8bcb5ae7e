package proxy

import (
	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Error is a failure put in words for people. Its fields Problem and Hint are one line each, and say
// what went wrong and what to try. Err is the cause, whose text is not safe to show.
type Error = hint.Error

var (
	// ErrNotFound is wrapped by the error for a name that matches no instance.
	ErrNotFound = target.ErrNotFound
	// ErrAmbiguous is wrapped by the error for a name that matches several.
	ErrAmbiguous = target.ErrAmbiguous
	// ErrDenied is wrapped by an error that lack of an IAM permission caused.
	ErrDenied = awsapi.ErrDenied
	// ErrSessionGone is wrapped by the error of a [Conn] whose session ended while it was away.
	ErrSessionGone = datachannel.ErrSessionGone
)

// Explain puts any non-nil error from a [Conn] or an AWS call in words for people.
// The result has a hint, no control characters, and none of the secrets that AWS
// quotes when it rejects a signature.
func Explain(err error) *Error { return awsapi.Explain(err) }
