package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/middleware"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// callTimeout keeps one place that hangs from holding up the others. It applies to each call with its retries, so a
// large fleet may take as many pages as it needs.
const callTimeout = 20 * time.Second

var errCallTimeout = &hint.Error{
	Problem: fmt.Sprintf("there was no answer within %v", callTimeout),
	Hint:    "Try it alone, with --profile and --region, which waits longer.",
}

// withTimeout is a Source whose calls fail after callTimeout.
type withTimeout struct{ awsapi.Source }

func (s withTimeout) Config(ctx context.Context, scope target.Scope) (aws.Config, error) {
	config, err := s.Source.Config(ctx, scope)
	config.APIOptions = append(slices.Clip(config.APIOptions), func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("CallTimeout", limitCall), middleware.Before)
	})
	return config, err
}

func limitCall(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (middleware.InitializeOutput, middleware.Metadata, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errCallTimeout)
	defer cancel()
	out, metadata, err := next.HandleInitialize(ctx, in)
	if err != nil && errors.Is(context.Cause(ctx), errCallTimeout) {
		err = errCallTimeout
	}
	return out, metadata, err
}
