package budget

import (
	"errors"
	"io"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
)

// Charge counts what arrives from now on against a share. It returns the parts of the SSH connection on this
// socket, with their reads counted, and only these may be used from then on. Each channel's two streams and its
// requests must all be read, or the connection will seem to hold more than it does.
func (f *Inflow) Charge(
	share *Share, conn ssh.Conn, openings <-chan ssh.NewChannel, requests <-chan *ssh.Request,
) (ssh.Conn, <-chan ssh.NewChannel, <-chan *ssh.Request) {
	f.mu.Lock()
	f.share = share
	f.mu.Unlock()
	w := &watcher{inflow: f, done: share.closed}
	watched := make(chan ssh.NewChannel)
	go func() {
		defer close(watched)
		for next := range openings {
			handOver(w, watched, ssh.NewChannel(opening{NewChannel: next, watcher: w}), len(next.ExtraData()))
		}
	}()
	return watchedConn{Conn: conn, watcher: w}, watched, w.watchRequests(requests, func() {})
}

type watcher struct {
	inflow *Inflow
	done   <-chan struct{}
}

func handOver[T any](w *watcher, to chan<- T, item T, size int) {
	w.inflow.blocked.Add(1)
	defer w.inflow.blocked.Add(-1)
	select {
	case to <- item:
	case <-w.done:
	}
	w.inflow.consumed(size)
}

func (w *watcher) watchRequests(requests <-chan *ssh.Request, atEnd func()) <-chan *ssh.Request {
	watched := make(chan *ssh.Request)
	go func() {
		defer close(watched)
		defer atEnd()
		for request := range requests {
			handOver(w, watched, request, len(request.Payload))
		}
	}()
	return watched
}

func (w *watcher) watchChannel(
	inner ssh.Channel, requests <-chan *ssh.Request, err error,
) (ssh.Channel, <-chan *ssh.Request, error) {
	if err != nil {
		return nil, nil, err
	}
	f := w.inflow
	c := &channel{Channel: inner, inflow: f}
	c.data = stream{ReadWriter: inner, inflow: f}
	c.stderr = stream{ReadWriter: inner.Stderr(), inflow: f}
	f.mu.Lock()
	f.channels[c] = struct{}{}
	f.mu.Unlock()
	return c, w.watchRequests(requests, func() { c.noteClose(&c.closedByPeer) }), nil
}

type watchedConn struct {
	ssh.Conn
	watcher *watcher
}

func (c watchedConn) OpenChannel(kind string, payload []byte) (ssh.Channel, <-chan *ssh.Request, error) {
	return c.watcher.watchChannel(c.Conn.OpenChannel(kind, payload))
}

type opening struct {
	ssh.NewChannel
	watcher *watcher
}

func (o opening) Accept() (ssh.Channel, <-chan *ssh.Request, error) {
	return o.watcher.watchChannel(o.NewChannel.Accept())
}

type channel struct {
	ssh.Channel
	inflow *Inflow
	data   stream
	stderr stream

	// The inflow's lock guards these. The library keeps a channel's data until both are set.
	closedByUs   bool
	closedByPeer bool
}

func (c *channel) Read(p []byte) (int, error) { return c.data.Read(p) }

func (c *channel) Stderr() io.ReadWriter { return &c.stderr }

func (c *channel) Close() error {
	c.noteClose(&c.closedByUs)
	return c.Channel.Close()
}

func (c *channel) noteClose(side *bool) {
	c.inflow.mu.Lock()
	defer c.inflow.mu.Unlock()
	*side = true
	if c.closedByUs && c.closedByPeer {
		delete(c.inflow.channels, c)
	}
}

// backlogs counts the streams in which data may be waiting.
func (c *channel) backlogs() int64 {
	var count int64
	for _, s := range []*stream{&c.data, &c.stderr} {
		if s.readers.Load() == 0 && !s.ended.Load() {
			count++
		}
	}
	return count
}

// discardLateData drops what a peer has sent after its end of input. The protocol forbids that, but the
// library would keep it, with nobody left to read it.
func (c *channel) discardLateData() {
	for _, s := range []*stream{&c.data, &c.stderr} {
		if s.ended.Load() {
			_, _ = io.Copy(io.Discard, s)
		}
	}
}

type stream struct {
	io.ReadWriter
	inflow  *Inflow
	readers atomic.Int32
	ended   atomic.Bool
}

func (s *stream) Read(p []byte) (int, error) {
	p = p[:s.inflow.readSize(len(p))]
	s.readers.Add(1)
	n, err := s.ReadWriter.Read(p)
	s.readers.Add(-1)
	s.inflow.consumed(n)
	if errors.Is(err, io.EOF) {
		s.ended.Store(true)
	}
	return n, err
}
