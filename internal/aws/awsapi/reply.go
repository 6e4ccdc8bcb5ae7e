package awsapi

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2instanceconnect"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/sso"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

const (
	// maxReplySize is several times a full page of instances.
	maxReplySize = 64 << 20
	// replyTimeout lets a full page of instances arrive over a slow link.
	replyTimeout = 2 * time.Minute
)

// Check is an SDK middleware. It refuses a reply without end, such as a captive portal's stream, and one
// without content, which the SDK would read as an empty list. Adding it twice is harmless.
func Check(stack *middleware.Stack) error {
	const id = "CheckReply"
	if _, added := stack.Deserialize.Get(id); added {
		return nil
	}
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc(id, check), middleware.After)
}

// Checked returns a copy of config that has [Check].
func Checked(config aws.Config) aws.Config {
	config.APIOptions = append(slices.Clip(config.APIOptions), Check)
	return config
}

func check(
	ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler,
) (middleware.DeserializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleDeserialize(ctx, in)
	response, ok := out.RawResponse.(*smithyhttp.Response)
	if !ok || err != nil {
		return out, metadata, err
	}
	body, err := readReply(response.Body)
	response.Body = io.NopCloser(bytes.NewReader(body))
	operation := awsmiddleware.GetOperationName(ctx)
	succeeded := response.StatusCode >= http.StatusOK && response.StatusCode < http.StatusMultipleChoices
	if err == nil && succeeded && !answers(body, awsmiddleware.GetServiceID(ctx), operation) {
		err = NotAWS("the reply to " + operation + " is empty or cannot be read")
	}
	return out, metadata, err
}

// answers is true for other services, such as S3, where an empty reply is normal.
func answers(body []byte, service, operation string) bool {
	switch service {
	case ec2.ServiceID, sts.ServiceID:
		return HasXML(body, operation)
	case ssm.ServiceID, ec2instanceconnect.ServiceID, sso.ServiceID:
		// Nothing is read from the reply to TerminateSession, whose only member is optional.
		return operation == "TerminateSession" || HasJSON(body)
	}
	return true
}

// HasXML reports whether body begins an operation's response, with at least one element in it.
func HasXML(body []byte, operation string) bool {
	inRoot := false
	for decoder := xml.NewDecoder(bytes.NewReader(body)); ; {
		token, err := decoder.Token()
		if err != nil {
			return false
		}
		if element, starts := token.(xml.StartElement); starts {
			if inRoot || element.Name.Local != operation+"Response" {
				return inRoot
			}
			inRoot = true
		}
	}
}

// HasJSON reports whether body is an object with at least one member.
func HasJSON(body []byte) bool {
	var members map[string]json.RawMessage
	return json.Unmarshal(body, &members) == nil && len(members) > 0
}

// NotAWS is the error for a reply that AWS would not give.
func NotAWS(problem string) error {
	const fix = "Check AWS_ENDPOINT_URL and any proxy: this does not look like AWS."
	return &hint.Error{Problem: problem, Hint: fix, Err: errNotAWS}
}

// errNotAWS gives the error a cause, which tells a failed call from a name that was refused before any call.
var errNotAWS = errors.New("the reply is not AWS's")

func readReply(body io.ReadCloser) ([]byte, error) {
	defer func() { _ = body.Close() }()
	deadline := time.AfterFunc(replyTimeout, func() { _ = body.Close() })
	content, err := io.ReadAll(io.LimitReader(body, maxReplySize+1))
	inTime := deadline.Stop()
	switch {
	case len(content) > maxReplySize:
		return nil, NotAWS(fmt.Sprintf("an API reply is larger than %d MiB", maxReplySize>>20))
	case err != nil && !inTime:
		return nil, NotAWS(fmt.Sprintf("an API reply did not end in %v", replyTimeout))
	}
	return content, err
}
