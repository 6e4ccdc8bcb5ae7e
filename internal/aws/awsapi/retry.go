package awsapi

import (
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

const (
	// With the delays below, throttling is waited out for about two minutes.
	throttledAttempts = 180
	// failedAttempts is the SDK's default.
	failedAttempts = 3

	// Each delay is random, between minRetryDelay and a ceiling that doubles from
	// firstRetryDelay. A low maxRetryDelay keeps the account's few calls a second from
	// going unused while everyone who wants one is asleep.
	minRetryDelay   = 50 * time.Millisecond
	firstRetryDelay = 200 * time.Millisecond
	maxRetryDelay   = 1300 * time.Millisecond
)

// NewRetryer returns a retryer that waits out throttling for about two minutes,
// with jitter, and gives up on other transient faults after three in a row.
func NewRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = throttledAttempts
		o.RateLimiter = ratelimit.None
		o.Backoff = new(retryDelayer)
		o.Retryables = append([]retry.IsErrorRetryable{retry.IsErrorRetryableFunc(overrideRetryable)}, o.Retryables...)
	})
}

// WithRetryer gives config our retryer, unless its owner has chosen one.
func WithRetryer(config aws.Config) aws.Config {
	if config.Retryer == nil {
		config.Retryer = NewRetryer
	}
	return config
}

// retryDelayer keeps throttled attempts from using up those for other faults. The SDK
// does not say which call an attempt belongs to, so calls that overlap on one client
// share this record, and may get a few attempts more or fewer.
type retryDelayer struct {
	wasThrottled [throttledAttempts + 1]atomic.Bool // by attempt
}

func (b *retryDelayer) BackoffDelay(attempt int, err error) (time.Duration, error) {
	attempt = min(max(attempt, 0), throttledAttempts)
	b.wasThrottled[attempt].Store(IsThrottled(err))
	inARow := 0
	for n := attempt; n > 0 && !b.wasThrottled[n].Load(); n-- {
		inARow++
	}
	if inARow >= failedAttempts {
		return 0, err
	}
	ceiling := pace.Exponential{First: firstRetryDelay, Max: maxRetryDelay}.Delay(max(attempt, 1))
	return pace.Jitter(minRetryDelay, ceiling), nil
}

func overrideRetryable(err error) aws.Ternary {
	_, explained := errors.AsType[*hint.Error](err)
	netErr, isNetErr := errors.AsType[net.Error](err)
	switch {
	case explained, untrusted(err), isNetErr && netErr.Timeout():
		// These are not transient, and a timeout has already cost enough time.
		return aws.FalseTernary
	case ErrorCode(err) == "ExpiredToken", ErrorCode(err) == "InvalidToken":
		// The SDK would send the same credentials again, since it can renew only those in its own cache.
		return aws.FalseTernary
	case ErrorCode(err) == "EC2InstanceUnavailableException", ErrorCode(err) == "InternalServerError":
		return aws.TrueTernary
	}
	return aws.UnknownTernary
}
