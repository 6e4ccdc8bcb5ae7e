package channel

import (
	"context"
	"io"
	"net"
	"sync"
)

// Values of a flag payload.
const (
	flagDisconnect   = 1
	flagTerminate    = 2
	flagConnectError = 3
)

// lastAgentWithoutTerminate ignores flagTerminate, as do all before it.
const lastAgentWithoutTerminate = "2.3.722.0"

// portPlugin is a plain port session: one TCP stream, with no half-close.
type portPlugin struct {
	port string
	dial func(context.Context) (net.Conn, error)
	conn net.Conn // Set before the agent is ready.
}

func (p *portPlugin) run(a *agent) (Ending, string) {
	if _, err := a.handshake(sessionType{"Port", sessionProperties{PortNumber: p.port}}, nil); err != nil {
		return HandshakeFailed, err.Error()
	}
	if !a.warmUp() {
		return ClosedByService, ""
	}
	conn, err := a.dial(p.dial)
	if err != nil {
		return PortRefused, "" // The real agent gives no reason.
	}
	a.closeAtEnd(conn)
	p.conn = conn
	a.ready()
	a.pump(payloadData, conn)
	a.drain()
	return DestinationClosed, ""
}

func (p *portPlugin) receive(a *agent, f frame) bool {
	if f.payloadType != payloadData {
		return true
	}
	_, err := delivery{a, p.conn}.Write(f.payload)
	return err == nil
}

func (p *portPlugin) endedBy(a *agent, f frame) bool {
	return f.isFlag(flagDisconnect) || a.terminatedBy(f)
}

func (f frame) isFlag(flag uint32) bool {
	return f.payloadType == payloadFlag && be.Uint32(f.payload) == flag
}

func (a *agent) terminatedBy(f frame) bool {
	return f.isFlag(flagTerminate) && CompareVersions(a.session.agentVersion, lastAgentWithoutTerminate) > 0
}

// warmUp is the time after a handshake in which the client's data comes too
// early. It reports false if the agent was stopped meanwhile.
func (a *agent) warmUp() bool {
	return sleep(a.ctx, a.session.opts.EarlyLoss+a.session.opts.DialDelay)
}

// closeAtEnd closes c when the agent stops, or sooner if the result is called.
func (a *agent) closeAtEnd(c io.Closer) (closeNow func()) {
	a.wg.Add(1)
	closeOnce := sync.OnceFunc(func() {
		defer a.wg.Done()
		_ = c.Close() // Nobody is left to tell.
	})
	forget := context.AfterFunc(a.ctx, closeOnce)
	return func() {
		forget()
		closeOnce()
	}
}

// delivery counts what the agent writes to its destination.
type delivery struct {
	agent       *agent
	destination io.Writer
}

func (d delivery) Write(p []byte) (int, error) {
	n, err := d.destination.Write(p)
	d.agent.session.count(func(s *Stats) { s.Delivered += int64(n) })
	return n, err
}
