package awsapi

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestAReplyThatStallsIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, _ := io.Pipe()
		if _, err := readReply(body); err == nil || !strings.Contains(err.Error(), "did not end in 2m") {
			t.Errorf("got %v", err)
		}
	})
}

func TestWhatCountsAsAnAnswer(t *testing.T) {
	for _, c := range []struct {
		service, operation, body string
		want                     bool
	}{
		{"EC2", "DescribeImages", `<?xml version="1.0"?> <DescribeImagesResponse xmlns="x"> <imagesSet/>`, true},
		{"EC2", "DescribeImages", "", false},
		{"EC2", "DescribeImages", "<DescribeImagesResponse/>", false},
		{"EC2", "DescribeImages", "<html><body>Please sign in</body></html>", false},
		{"SSM", "ListTagsForResource", `{"TagList":[]}`, true},
		{"SSM", "ListTagsForResource", "", false},
		{"SSM", "ListTagsForResource", "{}", false},
		{"SSM", "ListTagsForResource", "null", false},
		{"SSM", "TerminateSession", "{}", true},
		{"S3", "PutObject", "", true},
	} {
		if got := answers([]byte(c.body), c.service, c.operation); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

// tokenList is a Paginator whose pages hold only the next token.
type tokenList []string

func (l *tokenList) HasMorePages() bool { return len(*l) > 0 }

func (l *tokenList) NextPage(context.Context, ...func(*struct{})) (*string, error) {
	page := &(*l)[0]
	*l = (*l)[1:]
	return page, nil
}

func TestAnyTokenThatComesAgainEndsAListing(t *testing.T) {
	for tokens, wantError := range map[string]bool{"a,b,c,": false, "a,a,": true, "a,b,c,a,": true} {
		list := tokenList(strings.Split(tokens, ","))
		var last error
		for _, err := range Pages(t.Context(), &list, func(page *string) *string { return page }) {
			last = err
		}
		if (last != nil) != wantError {
			t.Errorf("%s: got %v", tokens, last)
		}
	}
}
