// Package awsapi has what every call to AWS shares: its configuration, retries and paging, the check that a reply
// is whole, and what an error means.
package awsapi

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// MaxTokenSize limits whatever holds one token or one set of keys, which take a few KiB.
const MaxTokenSize = 1 << 20

// A Source gives the SDK's configuration for a scope, without using the network.
type Source interface {
	Config(ctx context.Context, scope target.Scope) (aws.Config, error)
}

// Fixed is a Source with one configuration for every scope.
type Fixed aws.Config

// Config returns the configuration.
func (f Fixed) Config(context.Context, target.Scope) (aws.Config, error) { return aws.Config(f), nil }

// Optional returns text as the SDK takes a parameter that may be left out: nil if it is empty.
func Optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
