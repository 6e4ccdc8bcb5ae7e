package channel

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
)

// maxMessage keeps a broken client from exhausting the test's memory.
const maxMessage = 16 << 20

// hangUp is a message kind of our own: the client's end of the stream, which
// must not overtake what it sent before.
const hangUp = -1

type message struct {
	kind int // A websocket message type, or hangUp.
	data []byte
}

// socket is one websocket, together with the network between its ends.
type socket struct {
	session *Session
	ws      *websocket.Conn
	in, out *line[message]

	blackHole  atomic.Bool
	lastActive atomic.Int64 // Unix nanoseconds.
}

func newSocket(session *Session, ws *websocket.Conn) *socket {
	// Each line has room for what is in flight at full speed, and little more,
	// so that a reader that stops is soon felt at the other end.
	rtt := session.opts.RTT
	k := &socket{
		session: session,
		ws:      ws,
		in:      newLine[message](rtt/2, 64<<10+int(rtt.Seconds()*(32<<20))),
		out:     newLine[message](rtt/2, 32<<10+int(rtt.Seconds()*(1<<20))),
	}
	k.touch()
	return k
}

func (k *socket) serve(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(k.read)
	wg.Go(k.write)
	wg.Go(func() {
		k.cutWhenIdle(ctx)
		<-ctx.Done()
		k.close()
	})
	k.dispatch()
	k.session.detach(k)
	cancel()
	wg.Wait()
}

func (k *socket) read() {
	arrive := func(m message) bool {
		k.touch()
		return k.blackHole.Load() || k.in.push(m, len(m.data))
	}
	k.ws.SetReadLimit(maxMessage)
	k.ws.SetPingHandler(func(data string) error {
		arrive(message{websocket.PingMessage, []byte(data)})
		return nil
	})
	echoClose := k.ws.CloseHandler()
	k.ws.SetCloseHandler(func(code int, text string) error {
		if k.blackHole.Load() {
			return nil
		}
		return echoClose(code, text)
	})
	for {
		kind, data, err := k.ws.ReadMessage()
		if err != nil || !arrive(message{kind, data}) {
			k.in.force(message{kind: hangUp})
			return
		}
	}
}

func (k *socket) dispatch() {
	first := true
	for m := range k.in.all {
		switch {
		case m.kind == hangUp:
			if first && k.session.opts.UpgradeSpendsToken {
				k.session.spendToken()
			}
			return
		case k.blackHole.Load():
		case m.kind == websocket.PingMessage:
			k.session.count(func(s *Stats) { s.Pings++ })
			if !k.session.opts.IgnorePings {
				k.out.force(message{websocket.PongMessage, m.data})
			}
		case first:
			first = false
			k.session.open(k, m)
		default:
			k.session.fromClient(k, m)
		}
	}
}

// write leaves the connection open when it stops. Closing with input unread
// would be a reset, which could cost the client the last messages.
func (k *socket) write() {
	defer k.out.close()
	for m := range k.out.all {
		if k.blackHole.Load() {
			if k.session.opts.Away == PauseAgent {
				// As with TCP, the buffer fills and holds the agent back.
				<-k.out.done
			}
			continue
		}
		k.touch()
		if k.ws.WriteMessage(m.kind, m.data) != nil || m.kind == websocket.CloseMessage {
			return
		}
	}
}

// send queues one of the service's own frames. It never blocks.
func (k *socket) send(data []byte) {
	k.out.force(message{websocket.BinaryMessage, data})
}

// sendClose queues a close message behind all that is on its way.
func (k *socket) sendClose(code int, text string) {
	k.out.force(message{websocket.CloseMessage, websocket.FormatCloseMessage(code, text)})
}

func (k *socket) close() {
	_ = k.transport().Close() // It may be closed already.
	k.in.close()
	k.out.close()
}

func (k *socket) reset() {
	// Both fail only on a connection that is already gone.
	switch conn := k.transport().(type) {
	case *net.TCPConn:
		_ = conn.SetLinger(0)
	case interface{ Reset() error }:
		_ = conn.Reset()
	}
	k.close()
}

// transport is the connection beneath TLS, whose own Close may block.
func (k *socket) transport() net.Conn {
	if conn, ok := k.ws.NetConn().(*tls.Conn); ok {
		return conn.NetConn()
	}
	return k.ws.NetConn()
}

func (k *socket) touch() {
	k.lastActive.Store(time.Now().UnixNano())
}

func (k *socket) cutWhenIdle(ctx context.Context) {
	opts := k.session.opts
	if opts.IdleCut <= 0 {
		return
	}
	for left := opts.IdleCut; left > 0; left = opts.IdleCut - time.Since(time.Unix(0, k.lastActive.Load())) {
		if !sleep(ctx, left) {
			return
		}
	}
	k.session.count(func(s *Stats) { s.IdleCuts++ })
	if opts.IdleCutSilently {
		k.blackHole.Store(true)
	} else {
		k.reset()
	}
}
