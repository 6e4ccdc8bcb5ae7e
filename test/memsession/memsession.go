// Package memsession joins the client's data channel to the sandbox's agent in memory, so that tests
// of what lies above it can run on fake time.
package memsession

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

// Dial opens a session that lasts until the test ends. The agent's connections go to serve, and
// are closed when it returns.
func Dial(t *testing.T, spec channel.SessionSpec, serve func(net.Conn)) (*datachannel.Conn, *channel.Session) {
	t.Helper()
	var servers sync.WaitGroup
	spec.Dial = func(context.Context) (net.Conn, error) {
		near, far := memnet.Pipe()
		servers.Go(func() {
			serve(far)
			_ = far.Close()
		})
		return near, nil
	}
	service, listener := channel.NewService(channel.Options{}), memnet.Listen()
	web := &http.Server{Handler: service, ReadHeaderTimeout: time.Minute}
	go func() { _ = web.Serve(listener) }()
	session := service.Start(spec)
	t.Cleanup(func() {
		_ = web.Close()
		service.Close()
		servers.Wait()
	})

	ticket := datachannel.Ticket{URL: "ws://127.0.0.1" + session.Path(), Token: session.Token()}
	stream, err := datachannel.Dial(t.Context(), ticket, datachannel.Config{
		Transport: &http.Transport{DialContext: listener.DialContext},
		Terminate: func(context.Context) error { return service.Terminate(session.ID()) },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = stream.Close() })
	return stream, session
}

// ReadSlowly reads up to size bytes at rate bytes a second, and returns how many came. If talks is
// set, it also writes a line every 2 s.
func ReadSlowly(conn net.Conn, size, rate int, talks bool) (got int) {
	for spoke := time.Now(); got < size; {
		n, err := io.CopyN(io.Discard, conn, int64(min(rate/10, size-got)))
		got += int(n)
		if err != nil {
			break
		}
		time.Sleep(time.Second / 10)
		if talks && time.Since(spoke) >= 2*time.Second {
			_, _ = io.WriteString(conn, "progress\n")
			spoke = time.Now()
		}
	}
	return got
}
