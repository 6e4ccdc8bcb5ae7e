package login

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// A Tunnel is a stream to an SSH server. It changes no byte, but holds the client's
// back until the server knows the client's key.
type Tunnel struct {
	transport.Stream
	access  *Access
	request Request

	// life ends when the tunnel is closed, and stops the work that runs beside it.
	life context.Context
	end  context.CancelFunc

	firstPush *task
	hostKeys  *task // nil unless the request has a Signer
	config    ssh.ClientConfig

	pushMu  sync.Mutex
	pushErr error // once a push has failed, no more are tried

	gate           gate
	reader         *bufio.Reader
	sent, received atomic.Int64
}

// task is work in the background.
type task struct {
	done chan struct{}
	err  error // set before done is closed
}

func startTask(work func() error) *task {
	t := &task{done: make(chan struct{})}
	go func() {
		defer close(t.done)
		t.err = work()
	}()
	return t
}

func (t *task) wait(ctx context.Context) error {
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Tunnel dials, and meanwhile begins to push the key. It does not wait for the push:
// the server's version can go to the client first, which stops ssh's ConnectTimeout.
func (a *Access) Tunnel(ctx context.Context, r Request) (*Tunnel, error) {
	t := &Tunnel{access: a, request: r}
	t.life, t.end = context.WithCancel(context.WithoutCancel(ctx))
	t.firstPush = startTask(func() error { return a.Push(t.life, r) })
	if r.Signer != nil {
		t.hostKeys = startTask(func() error { return a.HostKeys(r.To, r.Port)(t.life, &t.config) })
	}

	// The dial's error is the most useful, so neither of those cancels the dial.
	way := a.Transport
	if r.Transport != nil {
		way = r.Transport
	}
	stream, err := way.Dial(ctx, r.To, r.Port)
	if err != nil {
		t.end()
		return nil, err
	}
	t.Stream = stream
	t.reader = bufio.NewReaderSize(&greeting{from: stream}, maxVersionLine+1)
	t.gate = gate{to: stream, prepare: func() { _ = t.AwaitKey(t.life) }, onLogin: r.OnLogin}
	if r.KeyMayPrompt {
		t.gate.extraWrites = writesUntilSigned
	}
	return t, nil
}

// AwaitKey returns once the server knows the key, and will for long enough to log in.
// A slow dial or a prompt may have outlasted the first push. A failure is final, also
// a timeout, so that no key arrives after the caller has said that none did.
func (t *Tunnel) AwaitKey(ctx context.Context) error {
	err := t.firstPush.wait(ctx)
	t.pushMu.Lock()
	defer t.pushMu.Unlock()
	if t.pushErr != nil {
		return t.pushErr
	}
	if err == nil || t.access.MayBeBooting {
		err = t.access.Push(ctx, t.request)
	}
	t.pushErr = err
	if err != nil && t.life.Err() == nil && t.request.OnPushFailed != nil {
		t.request.OnPushFailed(err)
	}
	return err
}

func (t *Tunnel) pushFailure() error {
	t.pushMu.Lock()
	defer t.pushMu.Unlock()
	return t.pushErr
}

// Greeting returns the first line that the server sends, and leaves it to be read.
func (t *Tunnel) Greeting() (string, error) {
	if _, err := t.reader.Peek(1); err != nil {
		return "", err
	}
	start, _ := t.reader.Peek(t.reader.Buffered())
	line, _, _ := strings.Cut(string(start), "\n")
	return strings.TrimSpace(line), refusal(line)
}

func (t *Tunnel) Read(p []byte) (int, error) {
	n, err := t.reader.Read(p)
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		t.end() // A write that waits for a push has nothing left to wait for.
	}
	t.received.Add(int64(n))
	return n, err
}

// Write must not be called concurrently.
func (t *Tunnel) Write(p []byte) (int, error) {
	n, err := t.gate.Write(p)
	t.sent.Add(int64(n))
	return n, err
}

// Traffic returns the bytes read and written so far.
func (t *Tunnel) Traffic() int64 { return t.sent.Load() + t.received.Load() }

// Received returns the bytes read so far.
func (t *Tunnel) Received() int64 { return t.received.Load() }

// Close delivers what was written, and ends the stream.
func (t *Tunnel) Close() error {
	t.end()
	return t.Stream.Close()
}

// Abort ends the stream at once.
func (t *Tunnel) Abort() {
	t.end()
	t.Stream.Abort()
}
