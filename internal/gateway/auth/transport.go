package auth

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// maxAnswer holds a token with thousands of groups.
const maxAnswer = 1 << 20

// requestTimeout bounds one request, so that a provider that hangs is soon reported.
const requestTimeout = 15 * time.Second

func newClient(base http.RoundTripper, issuer string) *http.Client {
	return &http.Client{
		Transport: guardedTransport{base: base, allowsHTTP: strings.HasPrefix(issuer, "http:")},
		Timeout:   requestTimeout,
		// A redirect could carry the client's secret or a token to another host.
		CheckRedirect: func(_ *http.Request, via []*http.Request) error {
			first := via[0]
			if first.Method != http.MethodGet || first.Header.Get("Authorization") != "" || len(via) > 3 {
				return errors.New("the provider redirected a request")
			}
			return nil
		},
	}
}

// guardedTransport holds the addresses that a provider names to the same rule as its issuer, and caps its answers.
type guardedTransport struct {
	base       http.RoundTripper
	allowsHTTP bool
}

func (t guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !policy.IsSecure(request.URL) || request.URL.Scheme == "http" && !t.allowsHTTP {
		return nil, errors.New("the address is not https")
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body := response.Body
	defer func() { _ = body.Close() }()
	content, err := bounded.ReadAll(body, "the answer", maxAnswer)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(content))
	return response, nil
}
