// Package forwarding is the forward command.
package forwarding

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/datachannel"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// Request says what to forward, and through which target.
type Request struct {
	Query target.Query
	Specs []forward.Spec
}

// Run serves port forwards until ctx ends. It prints their addresses once all
// have a session, so a mistake in any stops it at the start.
func Run(ctx context.Context, env *cli.Env, request Request) error {
	ctx, stop := context.WithCancel(ctx)
	all := &forwards{stop: stop}
	defer all.close()
	if err := all.open(ctx, env, request); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	if err := all.announce(env.Out.Stdout, request); err != nil {
		return err
	}
	all.serve(ctx)
	if slices.ContainsFunc(all.sessions, (*forward.Reconnecting).Undelivered) {
		return forward.ErrLostUpload
	}
	return nil
}

// forwards has a listener and a session for each -L.
type forwards struct {
	stop         context.CancelFunc // ends the sessions' context
	clientExited chan struct{}      // nil unless they are for one command

	listeners []forward.Listeners
	sessions  []*forward.Reconnecting
}

func (f *forwards) open(ctx context.Context, env *cli.Env, request Request) error {
	if err := env.Options.NeedSessions("forward"); err != nil {
		return err
	}
	query := request.Query
	query.WithContainers = true
	// Any question for the user is asked once, here. An id may yet be found under another profile.
	if _, err := env.AWS(ctx, query.Scope); err != nil && !target.IsID(query.Name) {
		return env.FailedOn("cannot forward to "+request.Query.Word, query, err)
	}
	for _, spec := range request.Specs {
		listeners, err := forward.Listen(spec.Bind, spec.LocalPort)
		if err != nil {
			return &hint.Error{Problem: "cannot " + err.Error(), Hint: "Choose another local port, or 0 for any that is free."}
		}
		f.listeners = append(f.listeners, listeners)
	}
	var opening errgroup.Group
	for _, spec := range request.Specs {
		session := reconnecting(env, query, spec)
		session.ClientExited = f.clientExited
		f.sessions = append(f.sessions, session)
		opening.Go(func() error {
			return env.FailedOn("cannot forward to "+spec.Destination(request.Query.Word), query, session.Open(ctx))
		})
	}
	return opening.Wait()
}

func (f *forwards) announce(out io.Writer, request Request) error {
	for i, spec := range request.Specs {
		_, err := fmt.Fprintf(out, "Forwarding %s to %s\n", f.listeners[i][0].Addr(), spec.Destination(request.Query.Word))
		failure := &relay.OutputError{Err: err}
		if err != nil && !stdio.OutputClosed(failure) {
			return stdio.Explain(failure)
		}
	}
	return nil
}

// serve returns when ctx ends, or when the client has exited and its connections are over.
func (f *forwards) serve(ctx context.Context) {
	var serving sync.WaitGroup
	for i, session := range f.sessions {
		serving.Go(func() {
			f.listeners[i].ServeUntil(ctx, f.clientExited, func(local forward.Local) { session.Carry(ctx, local) })
		})
	}
	serving.Wait()
}

// close ends the sessions, and waits for that.
func (f *forwards) close() {
	for _, listeners := range f.listeners {
		listeners.Close()
	}
	f.stop()
	for _, session := range f.sessions {
		session.Wait()
	}
}

func reconnecting(env *cli.Env, query target.Query, spec forward.Spec) *forward.Reconnecting {
	var current atomic.Pointer[target.Query]
	current.Store(&query)
	warn := func(what string, err error) {
		env.Out.Warn(env.FailedOn(spec.Destination(query.Name)+": "+what, *current.Load(), explainForward(spec, err)))
	}
	dial := func(ctx context.Context) (*forward.Tunnel, error) {
		var tunnel *forward.Tunnel
		// Afresh each time: the name may have moved to another instance.
		via, err := env.Reach(ctx, *current.Load(), func(via target.Target) error {
			route, err := routeFor(ctx, env, via, spec)
			if err != nil {
				return err
			}
			tunnel, _, err = env.Transport.Forward(ctx, route.via, ssm.Forwarding{
				Host:      route.host,
				Port:      route.port,
				ReplyWait: env.Options.ReplyWait,
				OnRefused: func() { warn("closed a connection", datachannel.ErrRefused) },
			})
			return err
		})
		if err == nil {
			// In another region, the same host's name could be another database.
			current.Store(new(query.Within(via.Scope)))
		}
		return tunnel, err
	}
	return &forward.Reconnecting{Warn: warn, Dial: dial}
}

// explainForward adds the hints that only a forward can give.
func explainForward(spec forward.Spec, err error) error {
	_, silent := errors.AsType[*relay.SilenceError](err)
	closed, byAWS := errors.AsType[*datachannel.ClosedError](err)
	explained := &hint.Error{Problem: err.Error(), Err: err}
	switch {
	case silent:
		explained.Hint = "For a slower server, give a longer --reply-wait."
	case spec.Host != "" && errors.Is(err, datachannel.ErrRefused):
		explained.Problem = "the instance cannot connect there"
		explained.Hint = "Check the host's name and port, that the instance can resolve the name, " +
			"and that security groups let it through."
	case byAWS && strings.HasPrefix(closed.Reason, "Forwarding to"):
		explained.Hint = "The agent does not forward to that address. For the instance itself, leave the host out."
	default:
		return err
	}
	return explained
}
