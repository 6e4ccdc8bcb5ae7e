package channel

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"

	"github.com/xtaci/smux"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

// Multiplexing needs an agent newer than the first and a client of at least the
// second. Agents newer than the third neither send nor expect keep-alives.
const (
	lastSerialAgent    = "3.0.196.0"
	firstMuxClient     = "1.1.70"
	lastKeepAliveAgent = "3.1.1511.0"
)

// Forwarding is what a forwarding session's handshake tells the client.
type Forwarding struct {
	// Host is empty for the instance itself.
	Host string
	// LocalPort is text, as in the document. "0" is any port.
	LocalPort string
	// UnixSocket, if set, is where the client is to listen instead.
	UnixSocket string
}

// forwardPlugin is a port session that carries many connections.
type forwardPlugin struct {
	properties sessionProperties
	dial       func(context.Context) (net.Conn, error)
	mux        net.Conn // Our side of smux's transport. Set, if at all, before the agent is ready.

	mu      sync.Mutex
	current net.Conn // Without smux, the destination. Nil between connections.
}

func (f Forwarding) properties(port string) sessionProperties {
	p := sessionProperties{PortNumber: port, Type: "LocalPortForwarding", Host: f.Host, LocalPortNumber: f.LocalPort}
	if f.UnixSocket != "" {
		p.LocalConnectionType, p.LocalUnixSocket = "unix", f.UnixSocket
	}
	return p
}

func (p *forwardPlugin) run(a *agent) (Ending, string) {
	clientVersion, err := a.handshake(sessionType{"Port", p.properties}, nil)
	if err != nil {
		return HandshakeFailed, err.Error()
	}
	if !a.warmUp() {
		return ClosedByService, ""
	}
	if address, forbidden := loopbackAddress(p.properties.Host); forbidden {
		return StartFailed, "Forwarding to IP address " + address.String() + " is forbidden."
	}
	if CompareVersions(a.session.agentVersion, lastSerialAgent) > 0 &&
		CompareVersions(clientVersion, firstMuxClient) >= 0 {
		return p.multiplex(a)
	}
	if p.destination(a) == nil {
		return PortRefused, ""
	}
	a.ready()
	<-a.ctx.Done()
	return ClosedByService, ""
}

// loopbackAddress reports whether a remote host is on loopback, which new agents
// refuse. The version that began this is unknown, so here every agent does.
func loopbackAddress(host string) (netip.Addr, bool) {
	if strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") {
		host = "127.0.0.1"
	}
	address, err := netip.ParseAddr(host)
	return address, err == nil && address.IsLoopback()
}

func (p *forwardPlugin) multiplex(a *agent) (Ending, string) {
	config := smux.DefaultConfig()
	config.Version = 1
	config.KeepAliveDisabled = CompareVersions(a.session.agentVersion, lastKeepAliveAgent) > 0
	near, far := memnet.Pipe()
	server, err := smux.Server(far, config)
	if err != nil {
		return MuxFailed, err.Error()
	}
	defer a.closeAtEnd(server)()
	p.mux = near
	a.session.count(func(s *Stats) { s.Multiplexed = true })
	a.ready()
	a.wg.Go(func() { a.pump(payloadData, near) })
	for {
		stream, err := server.AcceptStream()
		if err != nil {
			switch {
			case !errors.Is(err, smux.ErrInvalidProtocol):
			case a.session.Stats().Doubled == 0:
				a.session.violate("forwarded data is not smux version 1")
			default:
				// Each stream fails, and so gets an ordinary FIN before the session ends.
				sleep(a.ctx, drainLimit)
			}
			return MuxFailed, ""
		}
		conn := p.connect(a)
		if conn == nil {
			a.send(payloadFlag, be.AppendUint32(nil, flagConnectError))
			_ = stream.Close() // The next accept meets any error again.
			continue
		}
		// Either side's end closes the other outright, which is why a reply to
		// a half-close is lost.
		closeConn := a.closeAtEnd(conn)
		a.wg.Go(func() {
			_, _ = io.Copy(delivery{a, conn}, stream) // Any end is the same to the agent.
			closeConn()
		})
		a.wg.Go(func() {
			_, _ = io.Copy(stream, conn) // Likewise.
			_ = stream.Close()
		})
	}
}

// connect returns nil if the port refuses.
func (p *forwardPlugin) connect(a *agent) net.Conn {
	conn, err := a.dial(p.dial)
	if err != nil {
		a.session.count(func(s *Stats) { s.Refused++ })
		return nil
	}
	a.session.count(func(s *Stats) { s.Connections++ })
	return conn
}

// destination returns the one unmultiplexed connection, dialling if there is
// none. The client is not told when the destination closes it.
func (p *forwardPlugin) destination(a *agent) net.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		return p.current
	}
	conn := p.connect(a)
	if conn == nil {
		return nil
	}
	p.current = conn
	closeConn := a.closeAtEnd(conn)
	a.wg.Go(func() {
		a.pump(payloadData, conn)
		closeConn()
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.current == conn {
			p.current = nil
		}
	})
	return conn
}

func (p *forwardPlugin) disconnect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		_ = p.current.Close() // The destination may have been first.
		p.current = nil
	}
}

func (p *forwardPlugin) receive(a *agent, f frame) bool {
	switch {
	case f.isFlag(flagDisconnect):
		p.disconnect()
	case f.payloadType != payloadData:
	case p.mux != nil:
		_, err := p.mux.Write(f.payload)
		return err == nil
	default:
		conn := p.destination(a)
		if conn == nil {
			a.session.end(PortRefused, "")
			return false
		}
		_, err := delivery{a, conn}.Write(f.payload)
		return err == nil
	}
	return true
}

func (p *forwardPlugin) endedBy(a *agent, f frame) bool { return a.terminatedBy(f) }
