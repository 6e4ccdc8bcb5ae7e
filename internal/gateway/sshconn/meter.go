package sshconn

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/crypto/ssh"
)

// A Metered is a client's channel, with its bytes counted.
type Metered struct {
	ssh.Channel
	in    byteCounter
	out   byteCounter
	began time.Time

	inputRead  chan struct{} // holds a signal if there has been a read since it was last emptied
	inputEnded atomic.Bool
}

// byteCounter counts for one channel and for the whole gateway.
type byteCounter struct {
	channel atomic.Int64
	gateway prometheus.Counter
}

func (c *byteCounter) add(n int) {
	c.channel.Add(int64(n))
	c.gateway.Add(float64(n))
}

// NewMetered also adds the bytes to the counters "in" and "out" of total.
func NewMetered(channel ssh.Channel, total *prometheus.CounterVec) *Metered {
	return &Metered{
		Channel:   channel,
		in:        byteCounter{gateway: total.WithLabelValues("in")},
		out:       byteCounter{gateway: total.WithLabelValues("out")},
		began:     time.Now(),
		inputRead: make(chan struct{}, 1),
	}
}

func (m *Metered) Read(p []byte) (int, error) {
	n, err := m.Channel.Read(p)
	m.in.add(n)
	if err != nil {
		m.inputEnded.Store(true)
	}
	select {
	case m.inputRead <- struct{}{}:
	default:
	}
	return n, err
}

func (m *Metered) Write(p []byte) (int, error) {
	n, err := m.Channel.Write(p)
	m.out.add(n)
	return n, err
}

// Stderr counts what is written to it as output.
func (m *Metered) Stderr() io.ReadWriter { return meteredStderr{m.Channel.Stderr(), &m.out} }

type meteredStderr struct {
	io.ReadWriter
	out *byteCounter
}

func (s meteredStderr) Write(p []byte) (int, error) {
	n, err := s.ReadWriter.Write(p)
	s.out.add(n)
	return n, err
}

// inputStallTimeout is how long a closed channel's remaining input may make no progress. It
// outlasts the stall that follows when AWS refuses a large frame.
const inputStallTimeout = 6 * time.Second

// AwaitEndOfInput waits while what a client sent before it closed the channel is still
// being passed on. It reports whether all of it was.
func (m *Metered) AwaitEndOfInput(ctx context.Context) bool {
	stalled := time.NewTimer(inputStallTimeout)
	defer stalled.Stop()
	for !m.inputEnded.Load() {
		select {
		case <-m.inputRead:
			stalled.Reset(inputStallTimeout)
		case <-stalled.C:
			return m.inputEnded.Load()
		case <-ctx.Done():
			return m.inputEnded.Load()
		}
	}
	return true
}

// Bytes returns how much the client has sent, and been sent.
func (m *Metered) Bytes() (in, out int64) { return m.in.channel.Load(), m.out.channel.Load() }

// Age returns the time since NewMetered.
func (m *Metered) Age() time.Duration { return time.Since(m.began) }
