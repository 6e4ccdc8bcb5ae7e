package awsapi

import (
	"context"
	"iter"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// Tokens are the page tokens that one listing has been given.
type Tokens map[string]bool

// Add refuses a token that has come before, since the listing would never reach its end.
func (t Tokens) Add(token string) error {
	if token != "" && t[token] {
		return NotAWS("a listing repeats a page, so it cannot be completed")
	}
	t[token] = true
	return nil
}

// A Paginator is one of the SDK's.
type Paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (*Page, error)
}

// Pages yields each page of a listing, or ends with an error. The SDK's own StopOnDuplicateToken would
// pass a part of the listing off as the whole.
func Pages[Page, Options any](
	ctx context.Context, paginator Paginator[Page, Options], nextToken func(*Page) *string,
) iter.Seq2[*Page, error] {
	return func(yield func(*Page, error) bool) {
		for seen := (Tokens{}); paginator.HasMorePages(); {
			page, err := paginator.NextPage(ctx)
			if err == nil {
				err = seen.Add(aws.ToString(nextToken(page)))
			}
			if !yield(page, err) || err != nil {
				return
			}
		}
	}
}
