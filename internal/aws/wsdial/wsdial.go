// Package wsdial opens a websocket with the proxy, dialers and TLS settings of an HTTP client.
package wsdial

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"github.com/gorilla/websocket"
)

// TransportOf returns the transport of an [http.Client], or of a client with a GetTransport method, such as
// the SDK's. For any other it returns nil.
func TransportOf(client any) *http.Transport {
	switch client := client.(type) {
	case interface{ GetTransport() *http.Transport }:
		return client.GetTransport()
	case *http.Client:
		transport, _ := client.Transport.(*http.Transport)
		return transport
	}
	return nil
}

// IsLoopback reports whether host is this machine, the only one to which a websocket may go without TLS.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Dial connects as transport would, with dialer's other settings. It returns a response only if the server refused
// the upgrade. Unlike the websocket library, it stops when ctx is cancelled.
func Dial(
	ctx context.Context, transport *http.Transport, dialer websocket.Dialer, address string, header http.Header,
) (*websocket.Conn, *http.Response, error) {
	release := func() bool { return true }
	interruptible := func(dial dialFunc) dialFunc {
		return func(dialCtx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(dialCtx, network, address)
			if err == nil {
				release = context.AfterFunc(ctx, func() { Abort(conn) })
			}
			return conn, err
		}
	}
	dialer.Proxy = transport.Proxy
	dialer.NetDialContext = interruptible(new(net.Dialer).DialContext)
	if transport.DialContext != nil {
		dialer.NetDialContext = interruptible(transport.DialContext)
	}
	if transport.DialTLSContext != nil {
		dialer.NetDialTLSContext = interruptible(transport.DialTLSContext)
	}
	if dialer.TLSClientConfig = transport.TLSClientConfig.Clone(); dialer.TLSClientConfig != nil {
		dialer.TLSClientConfig.NextProtos = nil // HTTP/2 has no upgrade.
	}

	ws, response, err := dialer.DialContext(ctx, address, header)
	if interrupted := !release(); interrupted || err != nil && ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, response, err
	}
	return ws, nil, nil
}

// Abort closes the socket beneath any TLS, whose own Close can block for seconds.
func Abort(conn net.Conn) {
	for {
		wrapper, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			_ = conn.Close()
			return
		}
		conn = wrapper.NetConn()
	}
}
