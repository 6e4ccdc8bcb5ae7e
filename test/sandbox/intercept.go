package sandbox

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

// serveIntercepted serves the API a second time, at the far end of the tunnels.
func (s *Sandbox) serveIntercepted(config *tls.Config) {
	s.intercepted = memnet.Listen()
	s.wg.Go(func() { _ = s.server.Serve(tls.NewListener(s.intercepted, config)) }) // It ends only by Close.
}

// tunnel answers CONNECT. Whatever the host, nothing leaves the process.
func (s *Sandbox) tunnel(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.Host, "."+s.awsDomain()+":443") {
		http.Error(w, "the sandbox stands in only for "+s.awsDomain(), http.StatusForbidden)
		return
	}
	inner, err := s.intercepted.DialContext(r.Context(), "", "")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	s.wg.Add(1) // Hijacking ends the server's own count.
	defer s.wg.Done()
	outer, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		_ = inner.Close() // Nothing has been written to it.
		return
	}
	_, _ = io.WriteString(outer, "HTTP/1.1 200 OK\r\n\r\n") // splice meets any error again.
	splice(outer, inner)
}

func (s *Sandbox) awsDomain() string { return s.opts.Region + ".amazonaws.com" }

// splice copies both ways until either side ends, and closes both.
func splice(a, b net.Conn) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(a, b) // An error is an end like any other.
		_ = a.Close()
	}()
	_, _ = io.Copy(b, a)
	_ = b.Close()
	<-done
}
