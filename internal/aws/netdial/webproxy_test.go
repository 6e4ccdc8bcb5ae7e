package netdial

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

// tunnelTo expects a proxy that answers one byte with the host that it was asked for.
func tunnelTo(t *testing.T, d *tlsDialer, via string) {
	u, _ := url.Parse(via)
	conn, err := d.tunnel(t.Context(), u, "aws.test:443")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	_, _ = conn.Write([]byte{0})
	if got, _ := io.ReadAll(conn); string(got) != "aws.test" {
		t.Errorf("reached %q", got)
	}
}

func answerWith(conn net.Conn, host string) {
	_, _ = conn.Read(make([]byte, 1))
	_, _ = io.WriteString(conn, host)
	_ = conn.Close()
}

func TestAnHTTPSProxy(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		answerWith(conn, r.URL.Hostname())
	}))
	defer server.Close()
	tunnelTo(t, &tlsDialer{config: server.Client().Transport.(*http.Transport).TLSClientConfig}, server.URL)
}

func TestASOCKSProxy(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		read := func(n byte) []byte {
			p := make([]byte, n)
			_, _ = io.ReadFull(conn, p)
			return p
		}
		read(read(2)[1]) // the ways to authenticate
		_, _ = conn.Write([]byte{5, 0})
		host := read(read(5)[4])
		read(2) // the port
		_, _ = conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
		answerWith(conn, string(host))
	}()
	tunnelTo(t, &tlsDialer{}, "socks5://"+listener.Addr().String())
}
