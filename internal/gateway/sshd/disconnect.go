package sshd

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/access"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
)

// lastWriteTimeout is short, so that a peer that has stopped reading cannot delay the end.
const lastWriteTimeout = 250 * time.Millisecond

// disconnectNotices tells a connection's open sessions why it has ended. It uses their stderr, because
// the SSH library cannot send a disconnect message. Its zero value is ready to use.
type disconnectNotices struct {
	mu   sync.Mutex // guards open
	open map[*disconnectNotice]struct{}

	anySent atomic.Bool
}

// A disconnectNotice is the last line of one session.
type disconnectNotice struct {
	all         *disconnectNotices
	stderr      io.Writer
	hasTerminal atomic.Bool
	warnings    atomic.Int32 // that are being written

	begun atomic.Bool
	sent  chan struct{}
}

func (n *disconnectNotices) add(stderr io.Writer) *disconnectNotice {
	added := &disconnectNotice{all: n, stderr: stderr, sent: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.open == nil {
		n.open = map[*disconnectNotice]struct{}{}
	}
	n.open[added] = struct{}{}
	return added
}

func (n *disconnectNotice) remove() {
	n.all.mu.Lock()
	defer n.all.mu.Unlock()
	delete(n.all.open, n)
}

// send writes the first cause that it is given, and returns once that has been written.
func (n *disconnectNotice) send(cause error) {
	if n.begun.Swap(true) {
		<-n.sent
		return
	}
	defer close(n.sent)
	n.all.anySent.Store(true)
	line := "ssm-gatewayd: " + strings.TrimSuffix(cause.Error(), ".") + ".\n"
	if n.hasTerminal.Load() {
		line = sshconn.LineEnds("\n"+line, true)
	}
	_, _ = io.WriteString(n.stderr, line)
}

// maxWarnings bounds those that wait for a client that has stopped reading.
const maxWarnings = 16

// warn writes a line to each terminal, and waits for none.
func (n *disconnectNotices) warn(message string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for session := range n.open {
		if session.hasTerminal.Load() && session.warnings.Load() < maxWarnings {
			session.warnings.Add(1)
			go func() {
				defer session.warnings.Add(-1)
				_, _ = io.WriteString(session.stderr, sshconn.LineEnds("\nssm-gatewayd: "+message+".\n", true))
			}()
		}
	}
}

// hangUp tells every session the cause, and closes the connection. A client that has stopped
// reading cannot put that off.
func (n *disconnectNotices) hangUp(conn ssh.Conn, cause error) {
	closeConn := func() { _ = conn.Close() }
	defer closeConn()
	if errors.Is(cause, access.ErrClientLeft) {
		return
	}
	timeout := time.AfterFunc(lastWriteTimeout, closeConn)
	defer timeout.Stop()

	n.mu.Lock()
	open := slices.Collect(maps.Keys(n.open))
	n.mu.Unlock()
	var sending sync.WaitGroup
	for _, session := range open {
		sending.Go(func() { session.send(cause) })
	}
	sending.Wait()
	if n.anySent.Load() {
		// The answer shows that the client has read the line, which a reset could otherwise overtake.
		_ = sshconn.Ping(conn)
	}
}
