package proxy

import (
	"context"
	"fmt"
	"net"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// DialContext connects to INSTANCE:PORT, where INSTANCE is any name that
// [Directory.Resolve] takes. The network must be "tcp", "tcp4" or "tcp6". It has the
// signature that [net/http.Transport] and most database drivers ask for; a driver must
// pass the name on as it is, and not look it up in DNS.
//
// A port on which nothing listens may show only as [wsstream.ErrRefused] from the first Read.
func (d *Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if network != "tcp" && network != "tcp4" && network != "tcp6" {
		return nil, &Error{Problem: fmt.Sprintf("a session cannot carry the network %q", network), Hint: "Use tcp."}
	}
	name, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	instance, err := Directory{Config: d.Config}.Resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	conn, err := d.Dial(ctx, instance.ID, port)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// DialBehind connects to HOST:PORT by way of an instance, which looks HOST up and makes
// the last hop. The instance is any name that [Directory.Resolve] takes.
//
// A host that cannot be reached shows as [wsstream.ErrRefused] from the first Read.
func (d *Dialer) DialBehind(ctx context.Context, instance, address string) (net.Conn, error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	via, err := Directory{Config: d.Config}.Resolve(ctx, instance)
	if err != nil {
		return nil, err
	}
	to := ssm.Forwarding{Host: host, Port: port}
	tunnel, _, err := d.sessions().Forward(ctx, target.ByID(via.ID, target.Scope{}), to)
	if err != nil {
		return nil, Explain(err)
	}
	conn, err := tunnel.Conn(ctx)
	if err != nil {
		return nil, Explain(err)
	}
	return conn, nil
}

func splitAddress(address string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil || host == "" {
		return "", 0, &Error{Problem: fmt.Sprintf("%q is not an address", address), Hint: "Write HOST:PORT."}
	}
	if port, err = target.ParsePort(portText); err != nil {
		return "", 0, Explain(err)
	}
	return host, port, nil
}
