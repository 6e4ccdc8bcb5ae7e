package forward

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
)

// Listeners are the sockets of one local address.
type Listeners []net.Listener

const (
	// portTries bounds the search for a port that is free on both loopback addresses.
	portTries = 10

	// backlogWait is the time allowed to accept a connection that has already been made.
	backlogWait = 50 * time.Millisecond

	// acceptPause follows a failed accept, which most likely ran out of descriptors.
	acceptPause = 100 * time.Millisecond
)

// Listen listens on a TCP port. "localhost" means IPv4's loopback, and IPv6's if the machine has it.
func Listen(bind string, port int) (Listeners, error) {
	if !strings.EqualFold(bind, "localhost") {
		listener, err := listenTCP(bind, port)
		if err != nil {
			return nil, err
		}
		return Listeners{listener}, nil
	}
	listeners, err := listenOnLocalhost(port)
	for try := 1; err != nil && port == 0 && try < portTries; try++ {
		listeners, err = listenOnLocalhost(port)
	}
	return listeners, err
}

// listenOnLocalhost takes both addresses or neither. If another program had one of
// them, clients of localhost could reach that program instead.
func listenOnLocalhost(port int) (Listeners, error) {
	v4, err := listenTCP("127.0.0.1", port)
	if err != nil {
		return nil, err
	}
	listeners := Listeners{v4}
	v6, err := listenTCP("::1", listeners.Port())
	if err == nil {
		return append(listeners, v6), nil
	}
	if !hasIPv6Loopback() {
		return listeners, nil
	}
	listeners.Close()
	return nil, err
}

func hasIPv6Loopback() bool {
	listener, err := listenTCP("::1", 0)
	if err != nil {
		return false
	}
	_ = listener.Close()
	return true
}

func listenTCP(host string, port int) (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
}

// Port returns the TCP port that is listened on.
func (l Listeners) Port() int { return l[0].Addr().(*net.TCPAddr).Port }

// Close stops listening.
func (l Listeners) Close() {
	for _, listener := range l {
		_ = listener.Close()
	}
}

// Serve handles each connection until ctx ends, and waits for the handlers.
func (l Listeners) Serve(ctx context.Context, handle func(Local)) { l.ServeUntil(ctx, nil, handle) }

// ServeUntil is Serve for TCP that also ends once last is closed, but first takes the
// connections that were made before that.
func (l Listeners) ServeUntil(ctx context.Context, last <-chan struct{}, handle func(Local)) {
	defer context.AfterFunc(ctx, l.Close)()
	var running sync.WaitGroup
	for _, listener := range l {
		if last != nil {
			running.Go(func() {
				select {
				case <-last:
					_ = listener.(*net.TCPListener).SetDeadline(time.Now())
				case <-ctx.Done():
				}
			})
		}
		running.Go(func() {
			accept(ctx, listener, func(local Local) { running.Go(func() { handle(local) }) })
		})
	}
	running.Wait()
}

// accept runs until the listener is closed, or has passed its deadline and has nobody waiting.
func accept(ctx context.Context, listener net.Listener, start func(Local)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = listener.(*net.TCPListener).SetDeadline(time.Now().Add(backlogWait))
			conn, err = listener.Accept()
		}
		if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		if err != nil {
			_ = pace.Sleep(ctx, acceptPause) // If ctx has ended, the listener is closed next.
			continue
		}
		local := conn.(Local)
		resetOnClose(local)
		start(local)
	}
}
