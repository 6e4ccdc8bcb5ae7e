package awsconfig

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/netdial"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
)

// TestMain fails the run if a test tries to leave loopback, even one that expects an error. Some use AWS's own
// host names, through the sandbox's proxy, or turn the metadata client on. whoami.py guards the CLI's side.
func TestMain(m *testing.M) {
	process.Supervise()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, stray("the lookup of a name")
	}}
	newMetadataClient = func() *awshttp.BuildableClient {
		return awshttp.NewBuildableClient().WithDialerOptions(func(d *net.Dialer) {
			d.Control = func(_, address string, _ syscall.RawConn) error { return allowOnlyLoopback(address) }
		})
	}
	if status := m.Run(); status != 0 || strayed.Load() {
		os.Exit(max(status, 1))
	}
}

var strayed atomic.Bool

func stray(what string) error {
	strayed.Store(true)
	err := fmt.Errorf("stopped %s, since these tests stay on loopback", what)
	fmt.Fprintln(os.Stderr, "FAIL:", err)
	return err
}

func allowOnlyLoopback(address string) error {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return stray("a connection to " + address)
	}
	return nil
}

// guarded checks the requests to IP addresses, which the resolver never sees. The providers share that client.
func guarded(config aws.Config) aws.Config {
	client := config.HTTPClient.(*netdial.Client)
	client.Transport = guard{client.Transport}
	return config
}

type guard struct{ http.RoundTripper }

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if net.ParseIP(request.URL.Hostname()) != nil {
		if err := allowOnlyLoopback(request.URL.Host); err != nil {
			return nil, err
		}
	}
	return g.RoundTripper.RoundTrip(request)
}
