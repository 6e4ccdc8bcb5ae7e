package awsapi

import (
	"errors"
	"testing"

	"github.com/aws/smithy-go"
)

func TestRejectedCredentialsAreNotSentAgain(t *testing.T) {
	for code, want := range map[string]bool{"ExpiredToken": false, "InvalidToken": false, "Throttling": true} {
		if got := NewRetryer().IsErrorRetryable(&smithy.GenericAPIError{Code: code}); got != want {
			t.Errorf("%s: retryable is %v", code, got)
		}
	}
}

func TestOnlyAPermanentRefusalHasACode(t *testing.T) {
	refusal := func(code string) error { return &smithy.GenericAPIError{Code: code, Fault: smithy.FaultClient} }
	if got := RefusalCode(refusal("InvalidGrantException")); got != "InvalidGrantException" {
		t.Errorf("got %q", got)
	}
	for _, transient := range []error{
		refusal("SlowDownException"), refusal("TooManyRequestsError"), refusal("ThrottlingException"),
		&smithy.GenericAPIError{Code: "InternalServerException", Fault: smithy.FaultServer},
		errors.New("connection reset"), nil,
	} {
		if got := RefusalCode(transient); got != "" {
			t.Errorf("%v: got %q", transient, got)
		}
	}
}
