package datachannel_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/memnet"
)

const rtt = 30 * time.Millisecond

// rig is one session with the sandbox's agent, over real websockets on an
// in-memory network.
type rig struct {
	t       *testing.T
	session *channel.Session
	config  datachannel.Config
	ticket  datachannel.Ticket
	// peer is the far end of the agent's connection to its destination.
	peer *memnet.Conn

	refusePort   atomic.Bool
	resumeFails  atomic.Bool
	terminations atomic.Int32

	mu          sync.Mutex
	resumeTimes []time.Time
}

// onFakeTime runs test in a bubble, which also fails it if a goroutine is left.
func onFakeTime(t *testing.T, options channel.Options, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, options)) })
}

func newRig(t *testing.T, options channel.Options) *rig {
	if options.RTT == 0 {
		options.RTT = rtt
	}
	service := channel.NewService(options)
	listener := memnet.Listen()
	server := &http.Server{Handler: service}
	go func() { _ = server.Serve(listener) }()

	agentEnd, peer := memnet.Pipe()
	r := &rig{t: t, peer: peer}
	r.session = service.Start(channel.SessionSpec{Dial: func(context.Context) (net.Conn, error) {
		if r.refusePort.Load() {
			return nil, errors.New("connection refused")
		}
		return agentEnd, nil
	}})
	r.ticket = datachannel.Ticket{URL: "ws://127.0.0.1" + r.session.Path(), Token: r.session.Token()}
	r.config = datachannel.Config{
		Transport: &http.Transport{DialContext: listener.DialContext},
		Resume: func(context.Context) (datachannel.Ticket, error) {
			r.mu.Lock()
			r.resumeTimes = append(r.resumeTimes, time.Now())
			r.mu.Unlock()
			if r.resumeFails.Load() {
				return datachannel.Ticket{}, errors.New("the API is down")
			}
			token, err := service.Resume(r.session.ID())
			if err != nil {
				return datachannel.Ticket{}, fmt.Errorf("%w: %w", datachannel.ErrCannotResume, datachannel.ErrSessionGone)
			}
			return datachannel.Ticket{Token: token}, nil
		},
		Terminate: func(context.Context) error {
			r.terminations.Add(1)
			return service.Terminate(r.session.ID())
		},
	}
	t.Cleanup(func() {
		_, _, _ = server.Close(), peer.Close(), agentEnd.Close()
		service.Close()
		if violations := r.session.Stats().Violations; len(violations) > 0 {
			t.Errorf("protocol violations: %v", violations)
		}
	})
	return r
}

func (r *rig) dial() *datachannel.Conn {
	r.t.Helper()
	conn, err := datachannel.Dial(r.t.Context(), r.ticket, r.config)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func randomBytes(seed uint64, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}

// transfer sends size bytes, and returns a function that waits for them and checks them.
func transfer(t *testing.T, from io.Writer, to net.Conn, size int) (wait func()) {
	want := randomBytes(uint64(size), size)
	var both sync.WaitGroup
	both.Go(func() {
		if _, err := from.Write(want); err != nil {
			t.Errorf("write: %v", err)
		}
	})
	both.Go(func() {
		_ = to.SetReadDeadline(time.Now().Add(2 * time.Hour))
		got := make([]byte, size)
		if n, err := io.ReadFull(to, got); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%d of %d bytes arrived, intact: %v, error: %v", n, size, bytes.Equal(got[:n], want[:n]), err)
			_ = to.Close()
		}
	})
	return both.Wait
}

// exchange shows that the stream works in both directions.
func (r *rig) exchange(conn *datachannel.Conn) {
	transfer(r.t, conn, r.peer, 100)()
	transfer(r.t, r.peer, conn, 100)()
}

func readError(conn net.Conn) error {
	_ = conn.SetReadDeadline(time.Now().Add(2 * time.Hour))
	_, err := io.Copy(io.Discard, conn)
	return err
}

// on adds a handler for one kind of frame event.
func (r *rig) on(wanted datachannel.FrameEvent, handle func()) {
	earlier := r.config.OnFrameEvent
	r.config.OnFrameEvent = func(event datachannel.FrameEvent) {
		if event == wanted {
			handle()
		} else if earlier != nil {
			earlier(event)
		}
	}
}
