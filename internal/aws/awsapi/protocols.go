package awsapi

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/smithy-go"
)

// callQuery sends a form, and reads XML into output.
func (c Client) callQuery(ctx context.Context, service service, operation string, form url.Values, output any) error {
	form.Set("Action", operation)
	form.Set("Version", service.version)
	return c.invoke(ctx, call{
		service:   service,
		operation: operation,
		header:    http.Header{"Content-Type": {"application/x-www-form-urlencoded"}},
		body:      []byte(form.Encode()),
		decode: func(reply []byte) bool {
			return HasXML(reply, operation) && xml.Unmarshal(reply, output) == nil
		},
		decodeError: decodeXMLError,
	})
}

func decodeXMLError(reply []byte) smithy.GenericAPIError {
	var failure struct {
		Error struct{ Code, Message string }
	}
	_ = xml.Unmarshal(reply, &failure) // Without a code, the HTTP status stands in.
	return smithy.GenericAPIError{Code: failure.Error.Code, Message: failure.Error.Message}
}

// callJSON sends input, and reads the reply into output.
func (c Client) callJSON(ctx context.Context, service service, operation string, input, output any) error {
	body, err := json.Marshal(input)
	if err != nil {
		return err
	}
	return c.invoke(ctx, call{
		service:   service,
		operation: operation,
		header: http.Header{
			"Content-Type": {"application/x-amz-json-1.1"},
			"X-Amz-Target": {service.version + "." + operation},
		},
		body:        body,
		decode:      func(reply []byte) bool { return HasJSON(reply) && json.Unmarshal(reply, output) == nil },
		decodeError: decodeJSONError,
	})
}

func decodeJSONError(reply []byte) smithy.GenericAPIError {
	var failure struct {
		Type    string `json:"__type"`
		Message string
	}
	_ = json.Unmarshal(reply, &failure) // Without a code, the HTTP status stands in.
	// The protocol allows a namespace before the code, and a URL after it.
	code, _, _ := strings.Cut(failure.Type, ":")
	code = code[strings.LastIndex(code, "#")+1:]
	return smithy.GenericAPIError{Code: code, Message: failure.Message}
}
