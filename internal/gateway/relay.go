package gateway

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// metered is a client's channel, with its bytes counted.
type metered struct {
	ssh.Channel
	in, out meter
	began   time.Time
	ended   atomic.Bool // all of its input has been read
}

type meter struct {
	own atomic.Int64
	all prometheus.Counter
}

func (m *meter) count(n int, err error) (int, error) {
	m.own.Add(int64(n))
	m.all.Add(float64(n))
	return n, err
}

func (c *connection) meter(channel ssh.Channel) *metered {
	bytes := c.gateway.metrics.bytes
	return &metered{Channel: channel, in: meter{all: bytes.WithLabelValues("in")}, out: meter{all: bytes.WithLabelValues("out")}, began: time.Now()}
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.in.count(m.Channel.Read(p))
	m.ended.Store(err != nil)
	return n, err
}

// awaitInput waits while what a client sent before it closed the channel is still
// being passed on. It reports whether all of it was.
func (m *metered) awaitInput(ctx context.Context) bool {
	seen, patience := m.in.own.Load(), time.Now().Add(inputPatience)
	for !m.ended.Load() && ctx.Err() == nil && time.Now().Before(patience) {
		time.Sleep(10 * time.Millisecond)
		if now := m.in.own.Load(); now != seen {
			seen, patience = now, time.Now().Add(inputPatience)
		}
	}
	return m.ended.Load()
}

// inputPatience outlasts the stall of a frame-size probe that is refused.
const inputPatience = 6 * time.Second

func (m *metered) Write(p []byte) (int, error) { return m.out.count(m.Channel.Write(p)) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (m *metered) stderr() io.Writer {
	return writerFunc(func(p []byte) (int, error) { return m.out.count(m.Stderr().Write(p)) })
}

func (c *connection) recordClose(event audit.Event, channel *metered, err error) {
	event.BytesIn, event.BytesOut = new(channel.in.own.Load()), new(channel.out.own.Load())
	if event.Seconds = time.Since(channel.began).Seconds(); err != nil {
		event.Reason = proxy.Explain(err).Problem
	}
	_ = c.record(audit.Close, event)
}

// pump is io.Copy with a buffer that stays small until there is a use for more: most
// channels are idle, and each has three pumps.
func pump(to io.Writer, from io.Reader) error {
	buffer := make([]byte, 1<<10)
	for {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if n == len(buffer) && n < 32<<10 {
			buffer = make([]byte, 2*n)
		}
	}
}

// joinChannels relays two channels that have only data, half-closes included, until
// both are closed.
func joinChannels(a ssh.Channel, aRequests <-chan *ssh.Request, b ssh.Channel, bRequests <-chan *ssh.Request) {
	var directions sync.WaitGroup
	relay := func(to, from ssh.Channel, fromRequests <-chan *ssh.Request) {
		closed := make(chan struct{})
		go func() {
			ssh.DiscardRequests(fromRequests)
			close(closed)
		}()
		go func() { _ = pump(io.Discard, from.Stderr()) }()
		if pump(to, from) == nil {
			_ = to.CloseWrite()
			<-closed
		}
		_ = to.Close()
	}
	directions.Go(func() { relay(b, a, aRequests) })
	relay(a, b, bRequests)
	directions.Wait()
}
