package web

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/pires/go-proxyproto"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
)

// wrap adds the cap on connections, the proxies' headers, and TLS. It offers no HTTP/2, whose streams would need caps
// of their own.
func (s *Server) wrap(listener net.Listener) net.Listener {
	listener = admitter{listener, s}
	if !s.settings.HasTLS() {
		return listener
	}
	return tls.NewListener(listener, &tls.Config{
		NextProtos:     []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
	})
}

type admitter struct {
	net.Listener
	server *Server
}

// An admitted is a connection that counts against the caps.
type admitted struct {
	net.Conn
	proxied *proxyproto.Conn // nil unless a trusted proxy made it
	release func()
}

func (c *admitted) Close() error {
	c.release()
	return c.Conn.Close()
}

func ipOf(address net.Addr) netip.Addr {
	parsed, _ := netip.ParseAddrPort(address.String())
	return canonical(parsed).Addr()
}

// canonical gives an address the form that networks are matched against.
func canonical(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port())
}

func (a admitter) Accept() (net.Conn, error) {
	for {
		socket, err := a.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if conn := a.server.admit(socket); conn != nil {
			return conn, nil
		}
		a.server.access.Metrics.RefusedHandshakes.Inc()
		_ = socket.Close()
	}
}

func (s *Server) admit(socket net.Conn) *admitted {
	peer, conn := ipOf(socket.RemoteAddr()), &admitted{Conn: socket}
	source := limits.SourceOf(peer)
	hasPeer := func(network value.Network) bool { return network.Contains(peer) }
	if slices.ContainsFunc(s.access.Config().TrustedProxies, hasPeer) && !s.settings.IsLocal() {
		// A proxy that only passes TLS on can add no HTTP header.
		policy := proxyproto.USE
		if s.settings.HasTLS() {
			policy = proxyproto.REQUIRE
		}
		conn.proxied = proxyproto.NewConn(socket, proxyproto.WithPolicy(policy), proxyproto.SetReadHeaderTimeout(readTimeout))
		conn.Conn, source = conn.proxied, ""
	}
	var ok bool
	if conn.release, ok = s.access.Limits.TakeWebConnection(source); !ok {
		return nil
	}
	return conn
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return context.WithValue(ctx, connKey{}, conn)
}

// sourceOf returns the browser's address. Its port is 0 if a proxy has left that out.
func (s *Server) sourceOf(r *http.Request) (netip.AddrPort, error) {
	conn := r.Context().Value(connKey{}).(*admitted)
	source, err := netip.ParseAddrPort(r.RemoteAddr)
	switch {
	case conn.proxied == nil && !s.settings.HasTLS() && !s.settings.IsLocal():
		return source, errors.New("this port is only for the gateway's trusted_proxies")
	case conn.proxied == nil, conn.proxied.ProxyHeader() != nil && conn.proxied.ProxyHeader().Command.IsProxy():
		return canonical(source), err
	}
	// Only the last entry is the proxy's own.
	entries := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
	last := strings.TrimSpace(entries[strings.LastIndex(entries, ",")+1:])
	if source, err = netip.ParseAddrPort(last); err != nil {
		var ip netip.Addr
		ip, err = netip.ParseAddr(last)
		source = netip.AddrPortFrom(ip, 0)
	}
	if err != nil || s.settings.HasTLS() {
		return source, errors.New("the proxy must say who the client is, in a PROXY header or in X-Forwarded-For")
	}
	return canonical(source), nil
}
