package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/halfclose"
)

const (
	// ReplyQuiet is how long a client that has stopped sending waits for more reply.
	ReplyQuiet = 5 * time.Second

	// stallLimit is how long one reader may hold up the other connections.
	stallLimit = 5 * time.Second

	// closeLinger lets a client stop sending, since closing on unread input resets
	// the connection and can destroy the end of the reply.
	closeLinger = 2 * time.Second
)

// ErrStalled reports a connection that was reset for the sake of the others.
var ErrStalled = fmt.Errorf("its reader stopped for %v with %d MiB waiting, which held up the other connections", stallLimit, receiveBuffer>>20)

// Local is our end of a connection.
type Local interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Carry relays one connection until it is over, and closes it. If it ends for any
// reason but its peers' wish, it is reset, so that a cut reply cannot pass for whole.
func (t *Tunnel) Carry(ctx context.Context, local Local) error {
	t.connections.Add(1)
	defer t.connections.Add(-1)
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	remote, err := t.open(ctx)
	if err != nil {
		reset(local)
		return cmp.Or(t.Err(), err)
	}

	output := &blockable{to: local}
	reply := &halfclose.Reply{To: output}
	downloaded, uploaded := make(chan error, 1), make(chan error, 1)
	go func() {
		_, err := io.Copy(reply, remote)
		downloaded <- err
	}()
	awaiting, stopAwaiting := context.WithCancel(ctx)
	defer stopAwaiting()
	go func() {
		_, err := io.Copy(remote, local)
		if err != nil {
			_, _ = io.Copy(io.Discard, local)
		} else {
			err = reply.Await(awaiting, func() error { return t.sync(awaiting) }, ReplyQuiet)
		}
		uploaded <- err
	}()

	check := time.NewTicker(time.Second)
	defer check.Stop()
	for over := false; !over; {
		select {
		case err = <-downloaded:
			if over = true; err == nil {
				stopAwaiting()
				_ = remote.Close()
				_ = local.CloseWrite()
				select {
				case <-uploaded:
				case <-time.After(closeLinger):
				case <-ctx.Done():
				}
			}
		case err = <-uploaded:
			// If the session has failed, the download says so after what it still holds.
			over = err == nil || t.Err() == nil
		case <-ctx.Done():
			over, err = true, context.Cause(ctx)
		case <-check.C:
			if over = output.blockedFor(stallLimit) && (t.jammed() || t.Err() != nil); over {
				err = ErrStalled
			}
		}
	}
	if err != nil {
		reset(local)
	}
	_, _ = local.Close(), remote.Close()
	if _, clientLeft := errors.AsType[*net.OpError](err); err == nil || clientLeft && t.Err() == nil {
		return nil
	}
	return cmp.Or(t.Err(), err)
}

func reset(local Local) {
	if tcp, ok := local.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = local.Close()
}

// blockable knows for how long a write has been under way.
type blockable struct {
	to    io.Writer
	since atomic.Pointer[time.Time]
}

func (b *blockable) Write(p []byte) (int, error) {
	b.since.Store(new(time.Now()))
	defer b.since.Store(nil)
	return b.to.Write(p)
}

func (b *blockable) blockedFor(d time.Duration) bool {
	since := b.since.Load()
	return since != nil && time.Since(*since) >= d
}
