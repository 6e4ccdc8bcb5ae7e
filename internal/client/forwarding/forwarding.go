// Package forwarding serves local ports, for the forward command and for named tunnels.
package forwarding

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/relay"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/forward"
)

// A Service is a [Group], or something that is built on one.
type Service interface {
	// Open begins to serve, until ctx ends. Once clientExited is closed, which may be nil, it only delivers what was sent.
	Open(ctx context.Context, clientExited <-chan struct{}) error
	Announce(io.Writer) error
	Exports(context.Context) ([]Exports, error)
	// Wait returns once every forward has ended.
	Wait()
	// Failed reports whether a connection has failed, and LostUpload whether its client may not know that.
	Failed() bool
	LostUpload() bool
	// Close ends the sessions, and waits for that.
	Close()
}

// Run serves until ctx ends. It prints the addresses once all have had a session, so a mistake in any
// stops it at the start.
func Run(ctx context.Context, stdout io.Writer, service Service) error {
	defer service.Close()
	if err := service.Open(ctx, nil); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	if err := service.Announce(stdout); err != nil {
		return err
	}
	if service.Wait(); service.LostUpload() {
		return forward.ErrLostUpload
	}
	return nil
}

// A Group is the forwards of one process.
type Group struct {
	Forwards []*Forward
	// Linger is how long a session is kept with no connection. 0 means for as long as it lasts.
	Linger time.Duration
}

// NewGroup returns forwards through one target. A proxy goes over SSH in any case.
func NewGroup(env *cli.Env, chosen settings.Settings, specs []forward.Spec, overSSH bool, dbUser string) *Group {
	plain := NewHop(env, chosen, false)
	login := NewHop(env, chosen, true)
	group := &Group{}
	for _, spec := range specs {
		f := &Forward{Spec: spec, Via: plain}
		if overSSH || spec.Proxy {
			f.Via = login
		}
		if spec.Database != "" {
			f.DBUser = dbUser
		}
		group.Forwards = append(group.Forwards, f)
	}
	return group
}

// SignIn asks the user any question once, and one at a time.
func (g *Group) SignIn(ctx context.Context) error {
	for _, f := range g.Forwards {
		env, query := f.Via.Env, f.Via.Query
		if err := env.Options.NeedSessions("forward"); err != nil && !f.Via.OverSSH {
			return err
		}
		// An id may yet be found under another profile.
		if _, err := env.AWS(ctx, query.Scope); err != nil && !target.IsID(query.Name) {
			return env.FailedOn("cannot forward to "+query.Word, query, err)
		}
	}
	return nil
}

// Open binds every port before it starts any session.
func (g *Group) Open(ctx context.Context, clientExited <-chan struct{}) (err error) {
	if err := g.SignIn(ctx); err != nil {
		return err
	}
	for _, f := range g.Forwards {
		if f.listeners, err = forward.Listen(f.Spec.Bind, f.Spec.LocalPort); err != nil {
			return &hint.Error{
				Problem: "cannot " + err.Error(), Hint: "Choose another local port, or 0 for any that is free.", Err: err,
			}
		}
		path := f.Via.Env.State.Sub("kube").Path(cmp.Or(f.KubeconfigName, rand.Text()))
		if f.kubeconfig, err = filepath.Abs(path); err != nil {
			return err
		}
	}
	g.link(ctx, clientExited)
	var checks errgroup.Group
	for _, f := range g.Forwards {
		checks.Go(func() error { return f.Check(ctx) })
	}
	if err := checks.Wait(); err != nil {
		return err
	}
	for _, f := range g.Forwards {
		f.serving.Go(func() { f.listeners.ServeUntil(f.life, clientExited, f.carry) })
	}
	return nil
}

func (g *Group) link(ctx context.Context, clientExited <-chan struct{}) {
	logins := map[*Hop]*link{}
	for _, f := range g.Forwards {
		l := logins[f.Via]
		if l == nil || !f.Via.OverSSH {
			l = &link{Hop: f.Via, query: f.Via.Query, asksAccount: f.Name != ""}
			l.query.WithContainers = !f.Via.OverSSH
			l.Reconnecting = &forward.Reconnecting{Dial: l.dial, Warn: l.warn, Linger: g.Linger, ClientExited: clientExited}
			l.Life, l.end = context.WithCancel(ctx)
			logins[f.Via] = l
		}
		l.forwards = append(l.forwards, f)
		l.serving.Add(1)
		var cancel context.CancelFunc
		f.link = l
		f.life, cancel = context.WithCancel(l.Life)
		f.cancel = sync.OnceFunc(func() {
			if cancel(); l.serving.Add(-1) == 0 {
				l.end()
			}
		})
	}
}

// Announce prints a line for each forward.
func (g *Group) Announce(out io.Writer) error {
	for _, f := range g.Forwards {
		if err := Announce(out, f.summary()); err != nil {
			return err
		}
	}
	return nil
}

// Announce prints the line for one forward. It is no failure if nobody reads it.
func Announce(out io.Writer, status Status) error {
	line := fmt.Sprintf("Forwarding %s to %s", status.Address, status.Destination)
	if status.Name != "" {
		line += " (" + status.Name + ")"
	}
	if status.Kubeconfig != "" {
		line += ", with KUBECONFIG=" + status.Kubeconfig
	}
	_, err := fmt.Fprintln(out, line)
	if failure := (&relay.OutputError{Err: err}); err != nil && !stdio.OutputClosed(failure) {
		return stdio.Explain(failure)
	}
	return nil
}

// Exports are in the order of the forwards.
func (g *Group) Exports(ctx context.Context) (all []Exports, _ error) {
	for _, f := range g.Forwards {
		exports, err := f.Exports(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, exports)
	}
	return all, nil
}

// Wait is as in [Service].
func (g *Group) Wait() {
	for _, f := range g.Forwards {
		f.serving.Wait()
	}
}

// Failed is as in [Service].
func (g *Group) Failed() bool {
	return slices.ContainsFunc(g.Forwards, func(f *Forward) bool { return f.tally.Failed.Load() > 0 })
}

// LostUpload is as in [Service].
func (g *Group) LostUpload() bool {
	return slices.ContainsFunc(g.Forwards, func(f *Forward) bool { return f.tally.Undelivered.Load() > 0 })
}

// Close is as in [Service].
func (g *Group) Close() {
	var stopping sync.WaitGroup
	for _, f := range g.Forwards {
		if f.link == nil {
			f.listeners.Close()
		} else {
			stopping.Go(func() { _ = f.Stop() }) // LostUpload has any failure.
		}
	}
	stopping.Wait()
}
