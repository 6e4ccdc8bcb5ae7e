package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// rangeSize is how much of an object is fetched at a time.
const rangeSize = 4 << 20

// Open reads in ranges, so that each request has a time limit however slowly the caller reads.
// The read fails if the object is replaced meanwhile.
func (s *S3) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	reader := &rangeReader{ctx: ctx, store: s, key: key}
	err := reader.fetch()
	// An empty object has no first byte to ask for.
	if err != nil && !hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
		return nil, err
	}
	return io.NopCloser(reader), nil
}

type rangeReader struct {
	ctx   context.Context
	store *S3
	key   string

	etag    *string
	size    int64
	fetched int64
	unread  bytes.Buffer
}

func (r *rangeReader) Read(p []byte) (int, error) {
	if r.unread.Len() == 0 && r.fetched < r.size {
		if err := r.fetch(); err != nil {
			return 0, err
		}
	}
	return r.unread.Read(p)
}

func (r *rangeReader) fetch() error {
	input := &s3.GetObjectInput{
		Bucket:  &r.store.bucket,
		Key:     aws.String(r.store.prefix + r.key),
		Range:   aws.String(fmt.Sprintf("bytes=%d-%d", r.fetched, r.fetched+rangeSize-1)),
		IfMatch: r.etag,
	}
	return r.store.call(r.ctx, r.key, timeoutFor(rangeSize), func(ctx context.Context, client *s3.Client) error {
		object, err := client.GetObject(ctx, input)
		if err != nil {
			return err
		}
		defer func() { _ = object.Body.Close() }()
		// A server may answer with the whole object, and then names no range.
		size := aws.ToInt64(object.ContentLength)
		var first int64
		last := size - 1
		if object.ContentRange != nil {
			_, err = fmt.Sscanf(*object.ContentRange, "bytes %d-%d/%d", &first, &last, &size)
		}
		if err != nil || first != r.fetched || size < 0 {
			return fmt.Errorf("the reply is not the range from byte %d", r.fetched)
		}
		if _, err := io.CopyN(&r.unread, object.Body, last-first+1); err != nil {
			r.unread.Reset()
			return err
		}
		r.etag = object.ETag
		r.size = size
		r.fetched = last + 1
		return nil
	})
}
