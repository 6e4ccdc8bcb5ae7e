package forward

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
)

// Lasting is a forward that outlives its sessions: when one has ended, the next
// connection opens another.
type Lasting struct {
	Dial func(context.Context) (*Tunnel, error)
	// Warn is told of failures that cost connections.
	Warn func(what string, err error)

	mu      sync.Mutex
	current *attempt
	tunnels sync.WaitGroup
}

// attempt is one session, which the connections that wait for it share.
type attempt struct {
	dialled chan struct{} // closed once the fields below are set
	tunnel  *Tunnel
	err     error
}

func (a *attempt) over() bool {
	select {
	case <-a.dialled:
		return a.err != nil || a.tunnel.Err() != nil
	default:
		return false
	}
}

// Open returns the session, opening one if need be. The session ends with ctx.
func (l *Lasting) Open(ctx context.Context) (*Tunnel, error) {
	l.mu.Lock()
	if l.current == nil || l.current.over() {
		a := &attempt{dialled: make(chan struct{})}
		l.current = a
		l.tunnels.Go(func() { l.keep(ctx, a) })
	}
	a := l.current
	l.mu.Unlock()
	<-a.dialled
	return a.tunnel, a.err
}

func (l *Lasting) keep(ctx context.Context, a *attempt) {
	a.tunnel, a.err = l.Dial(ctx)
	if close(a.dialled); a.err != nil {
		return
	}
	select {
	case <-ctx.Done():
	case <-a.tunnel.Done():
		if err := a.tunnel.Err(); !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
			l.Warn("the session ended, and the next connection opens another", err)
		}
		a.tunnel.awaitConnections(ctx)
	}
	if err := a.tunnel.Close(); err != nil {
		l.Warn("cannot end the session", err)
	}
}

// Carry relays one connection.
func (l *Lasting) Carry(ctx context.Context, local Local) {
	tunnel, err := l.Open(ctx)
	if err != nil {
		reset(local)
	} else {
		err = tunnel.Carry(ctx, local)
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the session ended")
	}
	if err != nil && ctx.Err() == nil {
		l.Warn("closed a connection", err)
	}
}

// Wait waits until the sessions have ended, which they do with their context.
func (l *Lasting) Wait() { l.tunnels.Wait() }
