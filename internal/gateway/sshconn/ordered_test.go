package sshconn

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"golang.org/x/crypto/ssh"
)

// A stalledChannel notes what reaches it. Each write waits for one value from room.
type stalledChannel struct {
	ssh.Channel
	room  chan struct{}
	calls chan string
}

func newStalledChannel() *stalledChannel {
	return &stalledChannel{room: make(chan struct{}), calls: make(chan string, 10)}
}

func (c *stalledChannel) Write(p []byte) (int, error) {
	c.calls <- string(p)
	<-c.room
	return len(p), nil
}

func (c *stalledChannel) Stderr() io.ReadWriter {
	return struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(nil), c}
}

func (c *stalledChannel) CloseWrite() error {
	c.calls <- "EOF"
	return nil
}

// newCalls returns what has reached the channel since it was last asked.
func (c *stalledChannel) newCalls() string {
	synctest.Wait()
	var calls []string
	for len(c.calls) > 0 {
		calls = append(calls, <-c.calls)
	}
	return strings.Join(calls, " ")
}

func TestTheEndOfOutputFollowsEveryWriteThatHasBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := newStalledChannel()
		channel := Ordered(inner)
		start := func(to io.Writer, text string) {
			go func() { _, _ = io.WriteString(to, text) }()
		}

		start(channel.Stderr(), "warning")
		equal(t, "the first write", inner.newCalls(), "warning")
		start(channel.Stderr(), "farewell")
		equal(t, "a second write to the same stream", inner.newCalls(), "")
		start(channel, "output")
		equal(t, "a write to the other stream", inner.newCalls(), "output")

		must(t, channel.CloseWrite())
		equal(t, "the end, during writes", inner.newCalls(), "")
		_, err := io.WriteString(channel.Stderr(), "late")
		equal(t, "a write after the end", err, io.EOF)

		inner.room <- struct{}{}
		inner.room <- struct{}{}
		equal(t, "the write that waited", inner.newCalls(), "farewell")
		inner.room <- struct{}{}
		equal(t, "after the last write", inner.newCalls(), "EOF")
	})
}

func TestTheEndOfOutputIsSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := newStalledChannel()
		channel := Ordered(inner)
		must(t, channel.CloseWrite())
		must(t, channel.CloseWrite())
		_, err := io.WriteString(channel, "late")
		equal(t, "a write after the end", err, io.EOF)
		equal(t, "calls", inner.newCalls(), "EOF")
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}
