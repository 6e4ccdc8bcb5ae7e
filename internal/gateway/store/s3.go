package store

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// S3 is a Store in a bucket. Every call has a time limit. Names that start with a dot are its own.
type S3 struct {
	bucket string
	prefix string // empty, or ends in a slash
	// client is replaced if the bucket turns out to be in another region.
	client atomic.Pointer[s3.Client]
	// checked is set once the server has been seen to honour conditions.
	checked atomic.Bool
}

// NewS3 uses no network. The bucket need not be in the configuration's region.
func NewS3(config aws.Config, bucket, prefix string) *S3 {
	s := &S3{bucket: bucket}
	if prefix != "" {
		s.prefix = prefix + "/"
	}
	s.client.Store(s3.NewFromConfig(config, func(o *s3.Options) {
		if o.Region == "" {
			o.Region = "us-east-1"
		}
		// A server of one's own seldom has a DNS name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		// Writes carry Content-MD5, which every server knows, in place of the SDK's newer checksums.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.RetryMaxAttempts = 0
		o.Retryer = newRetryer()
	}))
	return s
}

// maxAttempts and maxBackoff let a call to a server that refuses connections fail within a second.
const (
	maxAttempts = 3
	maxBackoff  = 300 * time.Millisecond
)

func newRetryer() aws.Retryer {
	standard := retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = maxAttempts
		o.MaxBackoff = maxBackoff
		o.RateLimiter = ratelimit.None
	})
	// S3 gives this code while another conditional write is under way, which may yet fail.
	return retry.AddWithErrorCodes(standard, "ConditionalRequestConflict")
}

func (s *S3) String() string { return "s3://" + s.bucket + "/" + s.prefix }

// An s3Error is a failed call. It hides its cause from [errors.Is], so that nothing but S3's own
// word can pass for a missing object: not a missing bucket, and not a missing file of credentials.
type s3Error struct {
	text   string
	code   string
	status int
}

func (e *s3Error) Error() string { return e.text }

func (e *s3Error) Is(other error) bool {
	return other == fs.ErrNotExist && e.code == "NoSuchKey" || other == ErrUnusable && e.code == "NoSuchBucket"
}

func hasStatus(err error, status int) bool {
	failure, ok := errors.AsType[*s3Error](err)
	return ok && failure.status == status
}

// callTimeout covers a call to S3 with its retries. A login may be waiting for it.
const callTimeout = 5 * time.Second

// call makes a request about a key, and once more if the reply names another region for the bucket.
func (s *S3) call(
	ctx context.Context, key string, timeout time.Duration, request func(context.Context, *s3.Client) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client := s.client.Load()
	err := request(ctx, client)
	if region := regionIn(err); region != "" && region != client.Options().Region {
		client = s3.New(client.Options(), func(o *s3.Options) { o.Region = region })
		s.client.Store(client)
		err = request(ctx, client)
	}
	if err == nil {
		return nil
	}
	failure := &s3Error{text: fmt.Sprintf("%s%s: %v", s, key, err)}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		failure.code = refusal.ErrorCode()
		failure.text = fmt.Sprintf("%s%s: %s: %s", s, key, failure.code, refusal.ErrorMessage())
	}
	if response := responseIn(err); response != nil {
		failure.status = response.StatusCode
	}
	return failure
}

func responseIn(err error) *http.Response {
	failure, ok := errors.AsType[*smithyhttp.ResponseError](err)
	if !ok || failure.Response == nil {
		return nil
	}
	return failure.Response.Response
}

func regionIn(err error) string {
	response := responseIn(err)
	if response == nil {
		return ""
	}
	region := response.Header.Get("X-Amz-Bucket-Region")
	if !target.IsRegion(region) {
		return ""
	}
	return region
}

// Get gives the ETag as the revision.
func (s *S3) Get(ctx context.Context, key string) (content []byte, revision Revision, err error) {
	if err := checkKey(key); err != nil {
		return nil, Absent, err
	}
	err = s.call(ctx, key, callTimeout, func(ctx context.Context, client *s3.Client) error {
		object, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: aws.String(s.prefix + key)})
		if err != nil {
			return err
		}
		defer func() { _ = object.Body.Close() }()
		revision = Revision(aws.ToString(object.ETag))
		if revision == Absent {
			return errors.New("the reply has no ETag, so it is not from S3")
		}
		content, err = bounded.ReadAll(object.Body, key, MaxSmall)
		return err
	})
	return content, revision, err
}

// Put writes in one request, which S3 allows up to 5 GiB.
func (s *S3) Put(ctx context.Context, key string, content io.ReadSeeker) error {
	if err := checkKey(key); err != nil {
		return err
	}
	return s.put(ctx, key, s3.PutObjectInput{}, content)
}

// slowestTransfer, in bytes a second, sets how much longer a call may take for its size.
const slowestTransfer = 256 << 10

func timeoutFor(size int64) time.Duration {
	return callTimeout + time.Duration(size/slowestTransfer)*time.Second
}

// put completes an input that has only conditions.
func (s *S3) put(
	ctx context.Context, key string, input s3.PutObjectInput, content io.ReadSeeker, options ...func(*s3.Options),
) error {
	start, err := content.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	digest := md5.New()
	size, err := io.Copy(digest, content)
	if err != nil {
		return err
	}
	input.Bucket = &s.bucket
	input.Key = aws.String(s.prefix + key)
	input.Body = content
	input.ContentLength = &size
	input.ContentMD5 = aws.String(base64.StdEncoding.EncodeToString(digest.Sum(nil)))
	return s.call(ctx, key, timeoutFor(size), func(ctx context.Context, client *s3.Client) error {
		if _, err := content.Seek(start, io.SeekStart); err != nil {
			return err
		}
		reply, err := client.PutObject(ctx, &input, options...)
		if err == nil && aws.ToString(reply.ETag) == "" {
			return errors.New("the reply has no ETag, so it is not from S3")
		}
		return err
	})
}

// Delete removes the object. A bucket with versioning keeps a copy.
func (s *S3) Delete(ctx context.Context, key string) error {
	if err := s.delete(ctx, key, nil); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// DeleteIf deletes unconditionally on a server that has no If-Match for deletions. There, a sign-in that is renewed
// just as its expired record is swept may have to be repeated.
func (s *S3) DeleteIf(ctx context.Context, key string, at Revision) error {
	err := s.delete(ctx, key, aws.String(string(at)))
	switch {
	case hasStatus(err, http.StatusPreconditionFailed), errors.Is(err, fs.ErrNotExist):
		return ErrChanged
	case hasStatus(err, http.StatusNotImplemented):
		return s.Delete(ctx, key)
	}
	return err
}

func (s *S3) delete(ctx context.Context, key string, ifMatch *string) error {
	if err := checkKey(key); err != nil {
		return err
	}
	input := &s3.DeleteObjectInput{Bucket: &s.bucket, Key: aws.String(s.prefix + key), IfMatch: ifMatch}
	return s.call(ctx, key, callTimeout, func(ctx context.Context, client *s3.Client) error {
		_, err := client.DeleteObject(ctx, input)
		return err
	})
}

// List gives each page a time limit of its own.
func (s *S3) List(ctx context.Context, prefix string) ([]Entry, error) {
	var entries []Entry
	input := s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: aws.String(s.prefix + prefix)}
	for {
		var page *s3.ListObjectsV2Output
		err := s.call(ctx, prefix, callTimeout, func(ctx context.Context, client *s3.Client) (err error) {
			page, err = client.ListObjectsV2(ctx, &input)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			key := strings.TrimPrefix(aws.ToString(object.Key), s.prefix)
			// This leaves out our own objects, and the empty ones that a console makes for folders.
			if checkKey(key) == nil {
				entries = append(entries, Entry{key, aws.ToInt64(object.Size), aws.ToTime(object.LastModified)})
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			break
		}
		if aws.ToString(page.NextContinuationToken) == aws.ToString(input.ContinuationToken) {
			return nil, fmt.Errorf("%s%s: the listing does not advance", s, prefix)
		}
		input.ContinuationToken = page.NextContinuationToken
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries, nil
}
