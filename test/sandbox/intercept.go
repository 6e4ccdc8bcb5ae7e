package sandbox

import (
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

type proxied struct {
	mu    sync.Mutex
	hosts []string
}

func (p *proxied) add(host string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hosts = append(p.hosts, host)
}

// ProxiedHosts returns, sorted, each HOST:PORT that the Sandbox has been asked for as a proxy.
func (s *Sandbox) ProxiedHosts() []string {
	s.proxied.mu.Lock()
	defer s.proxied.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.proxied.hosts)))
}

// serveIntercepted serves the API a second time, at the far end of the tunnels.
func (s *Sandbox) serveIntercepted(config *tls.Config) {
	s.intercepted = newQueue(s.listener.Addr())
	s.wg.Go(func() { _ = s.server.Serve(tls.NewListener(s.intercepted, config)) }) // It ends only by Close.
}

// tunnel answers CONNECT. Whatever the host, nothing leaves the process.
func (s *Sandbox) tunnel(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.Host, "."+s.awsDomain()+":443") && !strings.HasSuffix(r.Host, signInDomain+":443") {
		http.Error(w, "the sandbox stands in only for "+s.awsDomain(), http.StatusForbidden)
		return
	}
	s.wg.Add(1) // Hijacking ends the server's own count.
	defer s.wg.Done()
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n") // The server meets any error again.
	s.intercepted.add(conn)
}

func (s *Sandbox) awsDomain() string { return s.opts.Region + ".amazonaws.com" }
