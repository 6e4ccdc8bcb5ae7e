package forward

import (
	"context"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/relay"
)

const (
	// closeLinger lets a client stop sending, since closing on unread input resets
	// the connection and can destroy the end of the reply.
	closeLinger = 2 * time.Second

	// probeTime is how long a client that has closed may take to answer with a reset.
	probeTime = 200 * time.Millisecond
)

// Local is our end of a connection. Closing it without CloseWrite means failure.
type Local interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// resetOnClose also holds if the process is killed, when the system closes its sockets.
func resetOnClose(local Local) {
	if tcp, ok := local.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
}

func reset(local Local) {
	resetOnClose(local)
	_ = local.Close()
}

// endCleanly tells the client that its reply is whole.
func endCleanly(local Local) {
	if tcp, ok := local.(*net.TCPConn); ok {
		_ = tcp.SetLinger(-1)
	}
	_ = local.CloseWrite()
}

// hangUp is closeCleanly for a connection that nothing else reads.
func hangUp(local Local) {
	unread := make(chan struct{})
	close(unread)
	closeCleanly(context.Background(), local, unread)
}

// hasSentAndLeft reports whether a client will never learn that it was refused. It takes the client's input.
func hasSentAndLeft(local Local) bool {
	defer time.AfterFunc(promptRead, func() { reset(local) }).Stop()
	sent, err := io.Copy(io.Discard, local)
	return sent > 0 && err == nil
}

// closeCleanly ends a connection whose reply is whole. inputDone is closed once
// nothing else reads from it.
func closeCleanly(ctx context.Context, local Local, inputDone <-chan struct{}) {
	endCleanly(local)
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		<-inputDone
		_ = relay.Copy(io.Discard, local)
	}()
	select {
	case <-drained:
	case <-time.After(closeLinger):
	case <-ctx.Done():
	}
	_ = local.Close()
}

// peerClosed tells a client that has gone from one that has only stopped sending, since a
// pause cuts the reply of only the second. The connection is fit only for a reset afterwards.
//
// In TCP the two look the same until something is sent. An urgent byte draws a reset
// from the first, and stays out of the stream that the second reads.
func peerClosed(local Local) bool {
	socket, ok := local.(syscall.Conn)
	if !ok {
		return false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	if _, tcp := local.(*net.TCPConn); tcp {
		_ = raw.Control(sendUrgentByte)
	}
	// A read cannot wait for the reset, since it already returns the end of input.
	_ = raw.Control(awaitReset)
	_, err = local.Write(nil)
	return err != nil
}
