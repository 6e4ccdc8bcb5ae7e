package awsapi

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// maxOwnReplySize is several times a description of 100 tasks, which is the largest reply that we ask for.
const maxOwnReplySize = 32 << 20

// A Client calls AWS in one account and region.
type Client struct {
	Config aws.Config
}

// A call is one operation's request, and the way to read its replies.
type call struct {
	service   service
	operation string
	header    http.Header
	body      []byte

	// decode reports whether the reply is the operation's. The decoder's own error could quote a session's token.
	decode      func(reply []byte) bool
	decodeError func(reply []byte) smithy.GenericAPIError
}

func (c Client) invoke(ctx context.Context, call call) error {
	endpoint, err := call.service.endpoint(ctx, c.Config)
	if err != nil {
		return err
	}
	if err := c.sendWithRetries(ctx, endpoint, call); err != nil {
		return &smithy.OperationError{ServiceID: call.service.name, OperationName: call.operation, Err: err}
	}
	return nil
}

func (c Client) sendWithRetries(ctx context.Context, endpoint string, call call) error {
	retryer := NewRetryer()
	attempts := retryer.MaxAttempts()
	if c.Config.RetryMaxAttempts > 0 {
		attempts = c.Config.RetryMaxAttempts
	}
	for attempt := 1; ; attempt++ {
		err := c.send(ctx, endpoint, call)
		if err == nil || attempt >= attempts || !retryer.IsErrorRetryable(err) {
			return err
		}
		delay, exhausted := retryer.RetryDelay(attempt, err)
		if exhausted != nil {
			return err
		}
		if err := pace.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

func (c Client) send(ctx context.Context, endpoint string, call call) error {
	// This is outside the timeout, since a person may have to type a code.
	credentials, err := c.Config.Credentials.Retrieve(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(call.body))
	if err != nil {
		return err
	}
	request.Header = call.header.Clone()
	sum := sha256.Sum256(call.body)
	digest := hex.EncodeToString(sum[:])
	err = v4.NewSigner().SignHTTP(ctx, credentials, request, digest, call.service.name, c.Config.Region, time.Now())
	if err != nil {
		return err
	}
	response, err := c.Config.HTTPClient.Do(request)
	if err != nil {
		return &smithyhttp.RequestSendError{Err: err}
	}
	defer func() { _ = response.Body.Close() }()
	return call.read(response)
}

func (c call) read(response *http.Response) error {
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxOwnReplySize+1))
	if err != nil {
		return &smithyhttp.RequestSendError{Err: err}
	}
	if len(reply) > maxOwnReplySize {
		return c.errNotAWS(fmt.Sprintf("is larger than %d MiB", maxOwnReplySize>>20))
	}
	if response.StatusCode != http.StatusOK {
		refusal := c.decodeError(reply)
		if refusal.Code == "" {
			refusal.Code = fmt.Sprintf("HTTP %d", response.StatusCode)
			refusal.Message = http.StatusText(response.StatusCode)
		}
		return &smithyhttp.ResponseError{Response: &smithyhttp.Response{Response: response}, Err: &refusal}
	}
	if !c.decode(reply) {
		return c.errNotAWS("is empty or cannot be read")
	}
	return nil
}

func (c call) errNotAWS(fault string) error {
	return NotAWS(fmt.Sprintf("the reply to %s:%s %s", c.service.name, c.operation, fault))
}
