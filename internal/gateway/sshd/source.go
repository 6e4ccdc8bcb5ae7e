package sshd

import (
	"bufio"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/limits"
)

// proxyHeaderTimeout is short, because a proxy sends its header as soon as it connects.
const proxyHeaderTimeout = 5 * time.Second

func ipOf(remote net.Addr) netip.Addr {
	return remote.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
}

func sourceOf(remote net.Addr) string { return limits.SourceOf(ipOf(remote)) }

// unwrapProxy demands a PROXY header of trusted senders, and reads none from others.
func unwrapProxy(socket net.Conn, trusted []value.Network) (net.Conn, error) {
	hasSender := func(network value.Network) bool { return network.Contains(ipOf(socket.RemoteAddr())) }
	if !slices.ContainsFunc(trusted, hasSender) {
		return socket, nil
	}
	_ = socket.SetDeadline(time.Now().Add(proxyHeaderTimeout))
	reader := bufio.NewReader(socket)
	header, err := proxyproto.Read(reader)
	if err != nil {
		return nil, err
	}
	source, _, ok := header.TCPAddrs()
	if !ok || !header.Command.IsProxy() {
		// A load balancer's health check looks like this.
		return nil, errors.New("the header names no client")
	}
	return &proxiedConn{Conn: socket, reader: reader, source: source}, nil
}

// A proxiedConn is what follows a PROXY header, with the address that the header gave.
type proxiedConn struct {
	net.Conn
	reader *bufio.Reader
	source *net.TCPAddr
}

func (c *proxiedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *proxiedConn) RemoteAddr() net.Addr { return c.source }
