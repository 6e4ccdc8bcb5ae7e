package bond

import (
	"context"
	"fmt"
	"io"
	"time"
)

// relay joins a bond to a new connection to the destination, until the destination ends its
// output and the client has all of it, or the bond ends.
func (s *Server) relay(ctx context.Context, c *Conn) {
	defer context.AfterFunc(ctx, func() { c.abort(errStopping) })()
	dialCtx, cancel := context.WithTimeout(c.life, dialTimeout)
	destination, err := s.Dial(dialCtx)
	cancel()
	if err != nil {
		s.Logger.Warn("cannot reach the destination", "error", err)
		c.abort(fmt.Errorf("ssm-bondd cannot reach its destination: %w", err))
		return
	}

	// What arrived before the bond ended is still passed on, unless the destination has stopped reading.
	uploaded := make(chan struct{})
	go func() {
		defer close(uploaded)
		if _, err := io.Copy(destination, c); err == nil {
			_ = destination.CloseWrite()
		}
	}()
	closed := make(chan struct{})
	context.AfterFunc(c.life, func() {
		defer close(closed)
		select {
		case <-uploaded:
		case <-ctx.Done():
		case <-time.After(drainTimeout):
		}
		_ = destination.Close()
		<-uploaded
	})

	cause := errClosed
	if _, err := io.Copy(c, destination); err != nil {
		cause = fmt.Errorf("ssm-bondd lost its destination: %w", err)
	} else {
		_ = c.CloseWrite()
	}
	_ = c.Sync() // If it fails, the bond has ended for a reason of its own.
	c.abort(cause)
	<-closed
}
