package awsapi

import (
	"context"
	"iter"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// A Paginator is one of the SDK's.
type Paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (*Page, error)
}

// Pages yields each page of a listing, or ends with an error. A repeated page token is an error: the SDK's
// StopOnDuplicateToken would return part of the listing as if it were complete.
func Pages[Page, Options any](
	ctx context.Context, paginator Paginator[Page, Options], nextToken func(*Page) *string,
) iter.Seq2[*Page, error] {
	return func(yield func(*Page, error) bool) {
		seen := map[string]bool{}
		for paginator.HasMorePages() {
			page, err := paginator.NextPage(ctx)
			if err == nil {
				token := aws.ToString(nextToken(page))
				if token != "" && seen[token] {
					err = notAWS("a listing repeats a page, so it cannot be completed")
				}
				seen[token] = true
			}
			if !yield(page, err) || err != nil {
				return
			}
		}
	}
}
