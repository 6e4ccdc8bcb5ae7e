package sshconn

import (
	"io"
	"sync"

	"golang.org/x/crypto/ssh"
)

// An orderedChannel may be written to and ended from any goroutine. The SSH library's own channel may
// not: two writes to one stream share a buffer, and data can follow the end of the output, for which
// OpenSSH drops the connection.
type orderedChannel struct {
	ssh.Channel
	stdout *orderedStream
	stderr *orderedStream

	mu      sync.Mutex // guards the rest
	writers int
	ended   bool
}

// Ordered returns a channel that is safe for concurrent writes.
func Ordered(inner ssh.Channel) ssh.Channel {
	c := &orderedChannel{Channel: inner}
	c.stdout = &orderedStream{ReadWriter: inner, channel: c, lock: make(chan struct{}, 1)}
	c.stderr = &orderedStream{ReadWriter: inner.Stderr(), channel: c, lock: make(chan struct{}, 1)}
	return c
}

func (c *orderedChannel) Write(p []byte) (int, error) { return c.stdout.Write(p) }

func (c *orderedChannel) Stderr() io.ReadWriter { return c.stderr }

// CloseWrite refuses new writes, and ends the output after those that have begun. It does not wait for
// them, since a client that has stopped reading could hold them for ever. A second call does nothing.
func (c *orderedChannel) CloseWrite() error {
	c.mu.Lock()
	isDue := !c.ended && c.writers == 0
	c.ended = true
	c.mu.Unlock()
	if !isDue {
		return nil
	}
	return c.Channel.CloseWrite()
}

// beginWrite reports whether a write may begin. If so, endWrite must follow.
func (c *orderedChannel) beginWrite() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended {
		return false
	}
	c.writers++
	return true
}

func (c *orderedChannel) endWrite() {
	c.mu.Lock()
	c.writers--
	isDue := c.ended && c.writers == 0
	c.mu.Unlock()
	if isDue {
		_ = c.Channel.CloseWrite()
	}
}

type orderedStream struct {
	io.ReadWriter
	channel *orderedChannel
	// lock is full during a write. Unlike a mutex, it serves those who wait in the order that they came.
	lock chan struct{}
}

func (s *orderedStream) Write(p []byte) (int, error) {
	if !s.channel.beginWrite() {
		return 0, io.EOF
	}
	defer s.channel.endWrite()
	s.lock <- struct{}{}
	defer func() { <-s.lock }()
	return s.ReadWriter.Write(p)
}
