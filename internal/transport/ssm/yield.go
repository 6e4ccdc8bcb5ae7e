package ssm

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Yielding returns the transport for sessions that can be done without. It gives up at once when
// StartSession is throttled, which leaves the account's quota to colleagues.
func (t Transport) Yielding() Transport {
	t.Configs = yieldingConfigs{t.Configs}
	return t
}

type yieldingConfigs struct{ awsapi.Source }

func (c yieldingConfigs) Config(ctx context.Context, scope target.Scope) (aws.Config, error) {
	config, err := c.Source.Config(ctx, scope)
	usual := config.Retryer
	if usual == nil {
		usual = awsapi.NewRetryer
	}
	config.Retryer = func() aws.Retryer { return yieldingRetryer{usual()} }
	return config, err
}

type yieldingRetryer struct{ aws.Retryer }

func (r yieldingRetryer) IsErrorRetryable(err error) bool {
	return !IsThrottledStart(err) && r.Retryer.IsErrorRetryable(err)
}

// IsThrottledStart reports whether an error is the throttling of StartSession.
func IsThrottledStart(err error) bool {
	return awsapi.IsThrottled(err) && awsapi.IsCall(err, "StartSession")
}
