package forward

import (
	"context"
	"errors"
	"net"
	"strconv"
	"sync"
	"time"
)

// Listeners are the sockets of one local address.
type Listeners []net.Listener

// Listen listens on a TCP port. "localhost" means IPv4's loopback, and IPv6's if it can be had.
func Listen(bind string, port int) (Listeners, error) {
	host := bind
	if bind == "localhost" {
		host = "127.0.0.1"
	}
	first, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	all := Listeners{first}
	if bind == "localhost" {
		if second, err := net.Listen("tcp", net.JoinHostPort("::1", strconv.Itoa(all.Port()))); err == nil {
			all = append(all, second)
		}
	}
	return all, nil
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
func (l Listeners) Serve(ctx context.Context, handle func(Local)) {
	defer context.AfterFunc(ctx, l.Close)()
	var running sync.WaitGroup
	for _, listener := range l {
		running.Go(func() {
			for {
				conn, err := listener.Accept()
				if errors.Is(err, net.ErrClosed) {
					return
				} else if err != nil {
					time.Sleep(100 * time.Millisecond) // out of descriptors, most likely
					continue
				}
				running.Go(func() { handle(conn.(Local)) })
			}
		})
	}
	running.Wait()
}
