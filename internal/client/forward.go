package client

import (
	"context"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/forward"
	"github.com/ssm-proxy/ssm-proxy/proxy"
	"github.com/ssm-proxy/ssm-proxy/wsstream"
)

// Forward serves port forwards until ctx ends. It prints their addresses once all
// have a session, so a mistake in any stops it at the start.
func (c *Client) Forward(ctx context.Context, out io.Writer, target string, specs []forward.Spec) error {
	name := c.Locate(target)
	if err := c.LoadAWS(ctx); err != nil {
		return c.Failed("cannot forward to "+target, err)
	}
	ctx, stop := context.WithCancel(ctx)
	listeners, forwards := make([]forward.Listeners, len(specs)), make([]*forward.Lasting, len(specs))
	for i, spec := range specs {
		forwards[i] = c.lasting(name, spec)
		defer forwards[i].Wait()
	}
	defer stop()
	for i, spec := range specs {
		var err error
		if listeners[i], err = forward.Listen(spec.Bind, spec.LocalPort); err != nil {
			return &proxy.Error{Problem: "cannot " + err.Error(), Hint: "Choose another local port, or 0 for any that is free."}
		}
		defer listeners[i].Close()
	}

	var opening errgroup.Group
	for i, spec := range specs {
		opening.Go(func() error {
			_, err := forwards[i].Open(ctx)
			return c.Failed("cannot forward to "+spec.Destination(target), err)
		})
	}
	if err := opening.Wait(); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}

	var serving sync.WaitGroup
	for i, spec := range specs {
		_, _ = fmt.Fprintf(out, "Forwarding %s to %s\n", listeners[i][0].Addr(), spec.Destination(target))
		serving.Go(func() { listeners[i].Serve(ctx, func(local forward.Local) { forwards[i].Carry(ctx, local) }) })
	}
	serving.Wait()
	return nil
}

func (c *Client) lasting(name string, spec forward.Spec) *forward.Lasting {
	warn := func(what string, err error) { c.Warn(spec.Destination(name)+": "+what, err) }
	return &forward.Lasting{Warn: warn, Dial: func(ctx context.Context) (*forward.Tunnel, error) {
		// Afresh each time: the name may have moved to another instance.
		instance, err := proxy.Directory{Config: c.AWS}.Resolve(ctx, name)
		if err != nil {
			return nil, err
		}
		dialer, done := c.dialerWithStatus(instance.ID)
		defer done()
		conn, err := dialer.DialForward(ctx, instance.ID, spec.Host, spec.Port, func() { warn("closed a connection", wsstream.ErrRefused) })
		if err != nil {
			return nil, err
		}
		return forward.NewTunnel(conn.Conn)
	}}
}
