package awsapi

import (
	"crypto/tls"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
)

// ErrorCode returns the code with which AWS refused a call, or "" for any other error.
func ErrorCode(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// ErrDenied matches what [Explain] returns for an error that lack of an IAM permission caused.
var ErrDenied = errors.New("access denied")

// IsDenied reports whether lack of an IAM permission caused an error.
func IsDenied(err error) bool {
	code := ErrorCode(err)
	return strings.HasPrefix(code, "AccessDenied") || code == "UnauthorizedOperation" || code == "AuthException" ||
		errors.Is(err, ErrDenied)
}

type denial struct{ error }

func (d denial) Unwrap() []error { return []error{d.error, ErrDenied} }

func markDenial(err error) error {
	if IsDenied(err) {
		return denial{err}
	}
	return err
}

// IsThrottled reports whether AWS refused a call for the account's request rate.
func IsThrottled(err error) bool {
	_, ok := retry.DefaultThrottleErrorCodes[ErrorCode(err)]
	return ok
}

// RefusalCode returns the error code if a sign-in service has rejected a request permanently, and "" for a
// transient failure.
func RefusalCode(err error) string {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok || refusal.ErrorFault() != smithy.FaultClient || IsThrottled(err) {
		return ""
	}
	if code := refusal.ErrorCode(); code != "SlowDownException" && code != "TooManyRequestsError" {
		return code
	}
	return ""
}

// IsStale reports whether AWS refused credentials that have expired or been revoked.
func IsStale(err error) bool {
	switch ErrorCode(err) {
	case "ExpiredToken", "ExpiredTokenException", "RequestExpired",
		"UnrecognizedClientException", "InvalidClientTokenId", "AuthFailure":
		return true
	}
	return false
}

// IsNotConnected reports whether Session Manager or ECS found no agent to start a session with.
func IsNotConnected(err error) bool {
	return strings.TrimSuffix(ErrorCode(err), "Exception") == "TargetNotConnected"
}

func untrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// FromOtherCall reports whether an error comes from a call other than the operation, such as one for credentials.
func FromOtherCall(err error, operation string) bool {
	call, ok := errors.AsType[*smithy.OperationError](err)
	return ok && (call.OperationName != operation || FromOtherCall(call.Err, operation))
}
