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
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

const (
	// maxReplySize is several times a full page of instances.
	maxReplySize = 64 << 20
	// replyTimeout lets a full page of instances arrive over a slow link.
	replyTimeout = 2 * time.Minute
)

// Check is an SDK middleware. It rejects an endless reply, such as a captive portal's stream, and an
// empty one, which the SDK would read as an empty list. Adding it twice is harmless.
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
		err = notAWS("the reply to " + operation + " is empty or cannot be read")
	}
	return out, metadata, err
}

// answers reports whether body looks like the operation's reply. It is true for services, such as S3, whose
// replies may be empty.
func answers(body []byte, service, operation string) bool {
	switch service {
	case "EC2", "STS", "Auto Scaling", "RDS":
		return hasXML(body, operation)
	case "SSM", "EC2 Instance Connect", "SSO", "ECS", "KMS":
		// Nothing is read from the reply to TerminateSession, whose only member is optional.
		return operation == "TerminateSession" || hasJSON(body)
	}
	return true
}

// hasXML reports whether body begins an operation's response, with at least one element in it.
func hasXML(body []byte, operation string) bool {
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

// hasJSON reports whether body is an object with at least one member.
func hasJSON(body []byte) bool {
	var members map[string]json.RawMessage
	return json.Unmarshal(body, &members) == nil && len(members) > 0
}

// HintNotAWS is the hint for a reply that AWS would not give.
const HintNotAWS = "Check AWS_ENDPOINT_URL and any proxy: this does not look like AWS."

func notAWS(problem string) error {
	return &hint.Error{Problem: problem, Hint: HintNotAWS, Err: errNotAWS}
}

// errNotAWS gives the error a cause. A hint.Error without one means that a name was rejected before any call.
var errNotAWS = errors.New("the reply is not AWS's")

func readReply(body io.ReadCloser) ([]byte, error) {
	defer func() { _ = body.Close() }()
	deadline := time.AfterFunc(replyTimeout, func() { _ = body.Close() })
	content, err := bounded.ReadAll(body, "the reply", maxReplySize)
	inTime := deadline.Stop()
	switch {
	case errors.Is(err, bounded.ErrTooLarge):
		return nil, notAWS(fmt.Sprintf("an API reply is larger than %d MiB", maxReplySize>>20))
	case err != nil && !inTime:
		return nil, notAWS(fmt.Sprintf("an API reply did not end in %v", replyTimeout))
	}
	return content, err
}
