// Package netdial makes the connections to AWS, through web proxies and past firewalls
// that mishandle TLS.
package netdial

import (
	"cmp"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"sync"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// Client is an HTTP client. Unlike the SDK's it is not copied for each service, so all
// calls share its connections.
type Client struct {
	*http.Client
	transport *http.Transport
	dialer    *tlsDialer
}

// NewHTTPClient returns a client that trusts the bundle's authorities.
func NewHTTPClient(postQuantum PostQuantum, dir statedir.Dir, bundle Bundle) (*Client, error) {
	trusted, err := bundle.load()
	if err != nil {
		return nil, err
	}
	dialer := newTLSDialer(postQuantum, dir)
	transport := awshttp.NewBuildableClient().WithTransportOptions(dialer.install).GetTransport()
	transport.TLSClientConfig.RootCAs = trusted.roots
	dialer.trust = trusted
	dialer.config = transport.TLSClientConfig
	plain := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Client{Client: plain, transport: transport, dialer: dialer}, nil
}

// GetTransport lets a websocket dial as the client does.
func (c *Client) GetTransport() *http.Transport { return c.transport }

// OpenAhead begins to open a connection for a later request or websocket, if the endpoint is an
// https one. It returns at once.
func (c *Client) OpenAhead(endpoint url.URL) {
	if endpoint.Scheme != "https" || endpoint.Hostname() == "" {
		return
	}
	c.dialer.spares.add(net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), "443")))
	if c.dialer.config.RootCAs == nil {
		// Otherwise they are read only once the server has answered, while every handshake waits.
		readSystemRoots.Do(func() {
			go func() { _, _ = x509.SystemCertPool() }()
		})
	}
}

var readSystemRoots sync.Once

// CloseIdleConnections also closes those that were opened ahead.
func (c *Client) CloseIdleConnections() {
	c.dialer.spares.drop()
	c.Client.CloseIdleConnections()
}
