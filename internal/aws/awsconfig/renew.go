package awsconfig

import (
	"context"
	"errors"

	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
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
		if !rejection(err) {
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

func rejection(err error) bool {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		switch refusal.ErrorCode() {
		case "ExpiredToken", "ExpiredTokenException", "RequestExpired",
			"UnrecognizedClientException", "InvalidClientTokenId", "AuthFailure":
			return true
		}
	}
	return false
}
