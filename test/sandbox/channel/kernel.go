package channel

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

// kernelSocket gives an in-memory destination what a real one gets from the agent's kernel: a large
// send buffer. The kernel goes on sending it after Close, unless the destination writes. That
// resets the connection, and the rest of the buffer is lost.
type kernelSocket struct {
	*memnet.Conn // To the destination.
	session      *Session
	in, out      *memnet.Conn // The ends of the send buffer.
	unsent       atomic.Int64
	closed       atomic.Bool
	reading      chan struct{} // Held during a read of the destination.
}

// dial connects the agent to its destination.
func (a *agent) dial(dial func(context.Context) (net.Conn, error)) (net.Conn, error) {
	conn, err := dial(a.ctx)
	destination, inMemory := conn.(*memnet.Conn)
	if err != nil || !inMemory || a.session.opts.SendBuffer == 0 {
		return conn, err
	}
	k := &kernelSocket{Conn: destination, session: a.session, reading: make(chan struct{}, 1)}
	k.in, k.out = memnet.PipeSize(a.session.opts.SendBuffer)
	a.session.wg.Go(k.send)
	return k, nil
}

func (k *kernelSocket) send() {
	defer context.AfterFunc(k.session.serviceLife, k.discard)()
	buffer := make([]byte, 8<<10)
	for {
		n, err := k.out.Read(buffer)
		if errors.Is(err, io.EOF) {
			_ = k.Conn.Close() // It may have been reset.
		}
		if err != nil {
			return
		}
		if _, err := k.Conn.Write(buffer[:n]); err != nil {
			_ = k.out.Close() // The agent's writes fail from here on, but it can still read.
			return
		}
		k.unsent.Add(-int64(n))
	}
}

// discard ends the connection at once. Its steps fail only if they have been done before.
func (k *kernelSocket) discard() {
	if k.unsent.Load() > 0 {
		_ = k.Reset()
	}
	_ = k.Conn.Close()
	_ = k.out.Close()
}

func (k *kernelSocket) Write(p []byte) (int, error) {
	k.unsent.Add(int64(len(p)))
	return k.in.Write(p)
}

func (k *kernelSocket) Read(p []byte) (int, error) {
	k.reading <- struct{}{}
	defer func() { <-k.reading }()
	if k.closed.Load() {
		return 0, net.ErrClosed
	}
	return k.Conn.Read(p)
}

func (k *kernelSocket) Close() error {
	k.closed.Store(true)
	_ = k.in.Close()
	if k.unsent.Load() == 0 {
		return k.Conn.Close()
	}
	_ = k.SetReadDeadline(time.Now()) // Interrupts the agent's read.
	k.reading <- struct{}{}
	defer func() { <-k.reading }()
	_ = k.SetReadDeadline(time.Time{})
	k.session.wg.Go(func() {
		if n, _ := k.Conn.Read(make([]byte, 1)); n > 0 {
			k.discard()
		}
	})
	return nil
}
