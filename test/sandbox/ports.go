package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

const localhost = "localhost"

// address is a port as an instance sees it.
type address struct {
	host string
	port int
}

func addressOf(host string, port int) address {
	if host == "127.0.0.1" {
		host = localhost
	}
	return address{strings.ToLower(host), port}
}

// Serve gives each connection to a port, 22 included, to handle, and closes it
// when handle returns. Sandbox.Close waits for that. A nil handle undoes Serve.
func (i *Instance) Serve(port int, handle func(net.Conn)) { i.ServeHost(localhost, port, handle) }

// ServeHost is Serve for a host behind the instance. Every other host refuses:
// no name is ever looked up.
func (i *Instance) ServeHost(host string, port int, handle func(net.Conn)) {
	if handle == nil {
		i.setDialer(host, port, nil)
		return
	}
	i.setDialer(host, port, func(context.Context) (net.Conn, error) {
		near, far := memnet.Pipe()
		i.sandbox.wg.Go(func() {
			handle(far)
			_ = far.Close() // The handler may have closed it.
		})
		return near, nil
	})
}

// Relay makes a port of the instance lead to a real server at addr, a loopback
// IP address and port. While nothing listens there, the port refuses.
func (i *Instance) Relay(port int, addr string) error { return i.RelayHost(localhost, port, addr) }

// RelayHost is Relay for a host behind the instance.
func (i *Instance) RelayHost(host string, port int, addr string) error {
	if parsed, err := netip.ParseAddrPort(addr); err != nil || !parsed.Addr().IsLoopback() {
		return fmt.Errorf("%q is not a loopback address and port", addr)
	}
	i.setDialer(host, port, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	})
	return nil
}

type dialer func(context.Context) (net.Conn, error)

func (i *Instance) setDialer(host string, port int, dial dialer) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.dialers[addressOf(host, port)] = dial
}

// Dial connects to a port on the instance directly, as its agent does.
func (i *Instance) Dial(ctx context.Context, port int) (net.Conn, error) {
	return i.dialHost(ctx, localhost, port)
}

func (i *Instance) dialHost(ctx context.Context, host string, port int) (net.Conn, error) {
	to := addressOf(host, port)
	i.mu.Lock()
	dial := i.dialers[to]
	i.mu.Unlock()
	switch {
	case dial != nil:
		return dial(ctx)
	case to == address{localhost, 22}:
		addr, err := i.SSHAddr()
		if err != nil {
			return nil, err
		}
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	return nil, syscall.ECONNREFUSED
}
