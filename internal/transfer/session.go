package transfer

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/sshclient"
	"github.com/ssm-proxy/ssm-proxy/proxy"
)

// Connector logs in to the instance.
type Connector struct {
	Dial  func(context.Context) (net.Conn, error)
	LogIn func(ctx context.Context, dial func(context.Context) (net.Conn, error)) (*ssh.Client, error)
}

// session is one SFTP connection.
type session struct {
	remote
	stream *countedConn

	life context.Context // its cause is why the session was dropped
	end  context.CancelCauseFunc

	mu      sync.Mutex
	pending map[*time.Time]struct{} // when each operation under way began

	// The pool's own.
	traffic []int64 // the stream's count at each of the latest ticks
}

type countedConn struct {
	net.Conn
	bytes atomic.Int64
}

func (c *countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

func (c *countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.bytes.Add(int64(n))
	return n, err
}

const subsystemTimeout = time.Minute

func (c Connector) open(ctx context.Context) (*session, error) {
	s := &session{stream: &countedConn{}, pending: map[*time.Time]struct{}{}}
	client, err := c.LogIn(ctx, func(ctx context.Context) (_ net.Conn, err error) {
		s.stream.Conn, err = c.Dial(ctx)
		return s.stream, err
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, subsystemTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { sshclient.Drop(s.stream) })()
	if s.Client, err = sftp.NewClient(client); err != nil {
		sshclient.Drop(s.stream)
		return nil, &proxy.Error{
			Problem: fmt.Sprintf("cannot start SFTP: %v", err),
			Hint:    "Check that sshd has its sftp subsystem, and that the account's login scripts print nothing.",
		}
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	go func() { s.end(cmp.Or(client.Wait(), net.ErrClosed)) }()
	return s, nil
}

// track runs an operation, so that a session that is slow over it can be noticed.
func (s *session) track(operation func() error) error {
	began := time.Now()
	s.mu.Lock()
	s.pending[&began] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.pending, &began)
	}()
	return operation()
}

// waited is the age of the oldest operation under way.
func (s *session) waited() (longest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for began := range s.pending {
		longest = max(longest, time.Since(*began))
	}
	return longest
}

// broken tells a failure of the session from a failure of a file, by trying it.
func (s *session) broken() bool {
	if s.life.Err() == nil {
		if _, err := s.Getwd(); err != nil {
			s.end(err)
		}
	}
	return s.life.Err() != nil
}
