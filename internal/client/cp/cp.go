// Package cp joins the file copier to an instance.
package cp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
)

// DefaultSessions is the most that a copy uses unless it is told otherwise.
const DefaultSessions = 16

// defaultTunnels leaves most of an endpoint's 20 connections to colleagues.
const defaultTunnels = 4

// Remote is the other side of a copy.
type Remote struct {
	Query target.Query
	User  string // empty for the machine's own
	Port  int
}

// Run copies files. With no number of sessions in the request, it chooses one.
func Run(ctx context.Context, env *cli.Env, request transfer.Request, remote Remote) error {
	action := "copy from " + request.Remote
	if request.Upload {
		action = "copy to " + request.Remote
	}
	onTerminal := env.Out.IsTerminal()
	var result *transfer.Result
	query := remote.Query
	env.OpenAhead(ctx, query, true)
	candidates, err := env.Candidates(ctx, query)
	if err == nil && remote.User == "" {
		remote.User, candidates, err = env.UserOfFirst(ctx, candidates)
	}
	if err != nil {
		return env.FailedOn(action, query, explainCutName(query.Word, err))
	}
	to, err := env.Try(ctx, candidates, func(to target.Target) error {
		own, err := env.OwnLogin(to, remote.Port, remote.User)
		if err != nil {
			return err
		}
		way := each.Way{Env: env, Sessions: env.Transport, Login: own}
		job := newCopy(way, request, DefaultSessions)
		if onTerminal {
			job.Bar = &transfer.Bar{}
			defer showBar(ctx, env.Out.Stderr.(*os.File), job.Bar)()
		}
		copied, _, err := copyBy(ctx, way, job, func() error { return nil })
		result = &copied
		return err
	})
	if result == nil {
		return env.Failed(action, to.Scope, err)
	}
	result.Err = cmp.Or(err, result.Err)
	failed := printFailures(env.Out, *result, func(err error) error { return env.Failed(action, to.Scope, err) })
	if onTerminal {
		_, _ = fmt.Fprintln(env.Out.Stderr, summary(*result, request.DryRun))
	}
	if failed {
		return report.ErrReported
	}
	return nil
}

// copyBy fails only if it could not log in, since a copy that has begun must not move to another machine.
func copyBy(
	ctx context.Context, way each.Way, job transfer.Copy, mayBegin func() error,
) (result transfer.Result, began bool, _ error) {
	var loggedIn atomic.Bool
	job.Connector = connector(way, func() (err error) {
		if !loggedIn.Load() {
			err = mayBegin()
		}
		loggedIn.CompareAndSwap(false, err == nil)
		return err
	})
	if result = job.Run(ctx); loggedIn.Load() {
		return result, true, nil
	}
	return result, false, way.Env.SuggestUser(ctx, way.Login.To, way.Login.User, result.Err)
}

// showBar keeps a bar on a terminal's last line, until stop erases it.
func showBar(ctx context.Context, terminal *os.File, bar *transfer.Bar) (stop func()) {
	line := term.Line{File: terminal}
	return term.Refresh(ctx, bar.String, line.Show)
}

// newCopy uses up to most sessions, unless the request or the kind of target sets another number.
func newCopy(way each.Way, request transfer.Request, most int) transfer.Copy {
	env, own := way.Env, way.Login
	request.Sessions = cmp.Or(request.Sessions, env.Options.Sessions)
	if env.Options.Transport == transport.Endpoint {
		request.Sessions = min(cmp.Or(request.Sessions, min(defaultTunnels, most)), endpoint.MaxTunnels)
	}
	if request.Sessions == 0 && own.To.Kind == target.Node {
		// AWS charges for each session to a node outside EC2.
		request.Sessions = 1
		request.NoSpare = true
	} else if request.Sessions == 0 {
		request.Sessions = most
	}
	return transfer.Copy{
		Request:    request,
		InstanceID: own.To.ID,
		State:      env.State,
		Stdout:     env.Out.Stdout,
		Logger:     env.Logger,
	}
}

// printFailures gives each failure a line, and the last one its hint too.
func printFailures(out report.Output, result transfer.Result, place func(error) error) (failed bool) {
	for _, notice := range result.Notices {
		out.Notef("warning: %s.", notice)
	}
	errs := result.Failures
	if result.Err != nil {
		errs = append(errs, result.Err)
	}
	if len(errs) == 0 {
		return false
	}
	for _, err := range errs[:len(errs)-1] {
		out.Notef("%s", report.Explain(err).Problem)
	}
	_ = out.Error(place(errs[len(errs)-1]))
	return true
}

func summary(result transfer.Result, dryRun bool) string {
	files := fmt.Sprintf("%d files", result.Files)
	if result.Files == 1 {
		files = "1 file"
	}
	line := fmt.Sprintf("Copied %s, %s, in %v", files, safetext.Size(result.Bytes),
		result.Took.Round(100*time.Millisecond))
	if dryRun {
		line = fmt.Sprintf("Would copy %s, %s", files, safetext.Size(result.Bytes))
	}
	if result.Unchanged > 0 {
		line += fmt.Sprintf("; %d unchanged", result.Unchanged)
	}
	line += fmt.Sprintf("; %d failed", len(result.Failures))
	if result.Err != nil {
		line += "; stopped early"
	}
	return line + "."
}

// explainCutName is for ecs:NAME:PATH and its like, where the first colon has ended the host.
func explainCutName(host string, err error) error {
	if !errors.Is(err, target.ErrNotFound) {
		return err
	}
	name, _ := target.CutAny(host)
	switch strings.ToLower(name) {
	case "aws", "ssm-proxy":
		return &hint.Error{Problem: err.Error(), Hint: "Put a tag that has a colon in brackets: '[aws:KEY=VALUE]:PATH'."}
	case "ecs":
		return &hint.Error{Problem: err.Error(), Hint: "A container has no sshd, so cp cannot reach one."}
	}
	return err
}
