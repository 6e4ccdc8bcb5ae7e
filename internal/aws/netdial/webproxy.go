package netdial

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	socks "golang.org/x/net/proxy"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// connectTimeout and handshakeTimeout each allow for three resends by TCP, and still
	// report a firewall that drops packets before the user gives up.
	connectTimeout   = 8 * time.Second
	handshakeTimeout = 8 * time.Second
)

// dialThroughProxy connects to address as HTTPS_PROXY and NO_PROXY direct.
func (d *tlsDialer) dialThroughProxy(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	via, err := proxyFor("https", address)
	if err != nil {
		return nil, err
	}
	if via == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}
	conn, err := d.tunnel(ctx, via, address)
	if err != nil {
		return nil, &hint.Error{
			Problem: fmt.Sprintf("cannot reach %s through the proxy %s: %v", address, via.Host, err),
			Hint:    "Check HTTPS_PROXY, with its user name and password, and NO_PROXY.",
			Err:     err,
		}
	}
	return conn, nil
}

func (d *tlsDialer) tunnel(ctx context.Context, via *url.URL, address string) (net.Conn, error) {
	var defaultPort string
	switch via.Scheme {
	case "http":
		defaultPort = "80"
	case "https":
		defaultPort = "443"
	case "socks5", "socks5h":
		dialer, err := socks.FromURL(via, socks.Direct)
		if err != nil {
			return nil, err
		}
		return dialer.(socks.ContextDialer).DialContext(ctx, "tcp", address)
	default:
		return nil, fmt.Errorf("its scheme is %q, not http, https or socks5", via.Scheme)
	}

	proxyAddress := net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), defaultPort))
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", proxyAddress)
	if err == nil && via.Scheme == "https" {
		conn, err = d.handshake(ctx, conn, proxyAddress, d.postQuantum != PostQuantumOn)
	}
	if err != nil {
		return nil, err
	}
	release := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = requestTunnel(conn, via.User, address)
	if !release() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func requestTunnel(conn net.Conn, user *url.Userinfo, address string) error {
	request := &http.Request{
		Method: http.MethodConnect,
		URL:    &url.URL{Opaque: address},
		Host:   address,
		Header: http.Header{},
	}
	if user != nil {
		password, _ := user.Password()
		encoded := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+encoded)
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// Buffering loses nothing: a TLS server waits for the client. The body is not
	// closed, since for a tunnel that would read to its end.
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return err
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// DescribePath says what is unusual about the way to an endpoint, as a phrase to
// follow its name.
func DescribePath(endpoint url.URL, dir statedir.Dir) (phrase string) {
	if endpoint.Scheme != "https" {
		return ""
	}
	if via, _ := proxyFor("https", endpoint.Host); via != nil {
		phrase = ", through the proxy " + via.Host
	}
	if _, stalled := stallMarker(dir).Get(); stalled {
		phrase += ", with a compact ClientHello since the post-quantum one stalls"
	}
	return phrase
}
