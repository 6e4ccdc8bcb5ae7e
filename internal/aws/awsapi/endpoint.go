package awsapi

import (
	"net/url"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// ParseMessagesEndpoint reads the host name or URL that replaces the ssmmessages endpoint, for a VPC endpoint
// without private DNS. The result has the scheme https or http, and is nil if text is empty.
func ParseMessagesEndpoint(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(text)
	if err == nil && u.Host != "" && u.User == nil && strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment == "" {
		if scheme := strings.Replace(u.Scheme, "ws", "http", 1); scheme == "https" || scheme == "http" {
			return &url.URL{Scheme: scheme, Host: u.Host}, nil
		}
	}
	return nil, &hint.Error{
		Problem: "the messages endpoint is not a host name, or a URL with only a host",
		Hint:    "Give the endpoint's DNS name, such as vpce-0123-abcd.ssmmessages.eu-west-1.vpce.amazonaws.com.",
	}
}
