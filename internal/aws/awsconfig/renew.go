package awsconfig

import (
	"context"

	"github.com/aws/smithy-go/middleware"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
)

// renewOnRejection repeats a call once if AWS rejects its credentials and others
// can be had. Credentials from a file carry no expiry, and any can be revoked.
func (c *credentials) renewOnRejection(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("RenewOnRejection", func(
		ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
	) (middleware.InitializeOutput, middleware.Metadata, error) {
		used, err := c.Retrieve(ctx)
		if err != nil {
			return middleware.InitializeOutput{}, middleware.Metadata{}, err
		}
		out, metadata, err := next.HandleInitialize(ctx, in)
		if !awsapi.IsStale(err) {
			return out, metadata, err
		}
		c.reject(used)
		fresh, renewErr := c.Retrieve(ctx)
		switch {
		case renewErr != nil:
			return out, metadata, renewErr
		case fresh.AccessKeyID == used.AccessKeyID && fresh.SessionToken == used.SessionToken:
			return out, metadata, err
		}
		return next.HandleInitialize(ctx, in)
	}), middleware.After)
}
