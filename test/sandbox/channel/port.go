package channel

import (
	"context"
	"net"
	"strconv"
)

// Values of a flag payload.
const (
	flagDisconnect = 1
	flagTerminate  = 2
)

// portPlugin is a plain port session: one TCP stream, with no half-close.
type portPlugin struct {
	port int
	dial func(context.Context) (net.Conn, error)
	conn net.Conn // Set before the agent is ready.
}

func (p *portPlugin) run(a *agent) (Ending, string) {
	if err := a.handshake(sessionType{"Port", sessionProperties{strconv.Itoa(p.port)}}); err != nil {
		return HandshakeFailed, err.Error()
	}
	if !sleep(a.ctx, a.session.opts.EarlyLoss+a.session.opts.DialDelay) {
		return ClosedByService, ""
	}
	conn, err := p.dial(a.ctx)
	if err != nil {
		return PortRefused, "" // The real agent gives no reason.
	}
	a.wg.Go(func() {
		<-a.ctx.Done()
		_ = conn.Close() // Nobody is left to tell.
	})
	p.conn = conn
	a.ready()
	a.pump(conn)
	a.drain()
	return DestinationClosed, ""
}

func (p *portPlugin) receive(a *agent, f frame) bool {
	if f.payloadType != payloadData {
		return true
	}
	n, err := p.conn.Write(f.payload)
	a.session.count(func(s *Stats) { s.Delivered += int64(n) })
	return err == nil
}

func (p *portPlugin) endedBy(f frame) bool {
	if f.payloadType != payloadFlag {
		return false
	}
	flag := be.Uint32(f.payload)
	return flag == flagDisconnect || flag == flagTerminate
}
