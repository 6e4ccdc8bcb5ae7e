package each

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
)

// An Outcome is how far the work got on one machine. The values appear in exec's JSON.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "ok"
	Failed    Outcome = "failed"
	Unknown   Outcome = "unknown" // It may have run, but its status or some of its output is missing.
	NotRun    Outcome = "not-run"
)

// A Result is what happened on one machine.
type Result struct {
	To    target.Target
	Label string
	User  string

	Outcome  Outcome
	ExitCode *int   // nil unless a command exited
	Signal   string // what killed it, if anything
	Err      error  // nil if the exit code or the signal says it all
}

// HintCheck is for work that may have been done in part.
const HintCheck = "Part of the work may have been done: check before running it again."

var (
	errInterrupted = &hint.Error{Problem: "interrupted", Hint: HintCheck}
	errHalted      = &hint.Error{Problem: "an earlier machine failed", Hint: "Without --fail-fast, the rest go on."}
)

// WhyStopped explains the end of a task's context.
func WhyStopped(ctx context.Context) error {
	if explained, ok := errors.AsType[*hint.Error](context.Cause(ctx)); ok {
		return explained
	}
	return errInterrupted
}

// A Task is one job under way.
type Task struct {
	Result
	run    *Run
	job    *job
	cancel context.CancelCauseFunc

	// A wait for AWS's quota is no fault of the machine's, and so does not count towards its timeout.
	mu       sync.Mutex
	pauses   int
	timer    *time.Timer // nil with no timeout
	deadline time.Time
	left     time.Duration // while paused
}

func (r *Run) newTask(ctx context.Context, job *job) (*Task, context.Context) {
	first := job.candidates[0]
	t := &Task{run: r, job: job, Result: Result{To: first, Label: r.labels.of(first), User: job.user, Outcome: NotRun}}
	ctx, t.cancel = context.WithCancelCause(ctx)
	r.running.Add(1)
	if r.Timeout > 0 {
		t.deadline = time.Now().Add(r.Timeout)
		t.timer = time.AfterFunc(r.Timeout, func() {
			t.cancel(&hint.Error{Problem: fmt.Sprintf("timed out after %v", r.Timeout), Hint: HintCheck})
		})
	}
	return t, ctx
}

// pause may be nested, since a copy starts several sessions.
func (t *Task) pause(paused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if paused {
		t.pauses++
	} else {
		t.pauses--
	}
	switch {
	case paused && t.pauses == 1:
		t.run.running.Add(-1)
		if t.left = time.Until(t.deadline); t.timer != nil {
			t.timer.Stop()
		}
	case t.pauses == 0:
		t.run.running.Add(1)
		if t.deadline = time.Now().Add(t.left); t.timer != nil {
			t.timer.Reset(t.left)
		}
	}
}

func (t *Task) end() {
	t.pause(true)
	t.cancel(nil)
}

// MayBegin fails if the run has been stopped, or halted by another machine's failure.
func (t *Task) MayBegin(ctx context.Context) error {
	switch {
	case ctx.Err() != nil:
		return WhyStopped(ctx)
	case t.run.halted.Load():
		return errHalted
	}
	return nil
}

// A Way is all that it takes to log in to one machine.
type Way struct {
	Env      *cli.Env
	Sessions ssm.Transport
	Login    login.Request
}

// Reach calls dial for each machine that may stand for the job, until one is connected. The result then names it.
func (t *Task) Reach(ctx context.Context, dial func(Way) error) (err error) {
	if err := t.MayBegin(ctx); err != nil {
		return err
	}
	for _, route := range slices.Concat([]route{t.job.route}, t.job.fallbacks) {
		// An account often has a profile that may only read.
		if err = t.try(ctx, route, dial); !awsapi.IsDenied(err) {
			break
		}
	}
	return err
}

func (t *Task) try(ctx context.Context, route route, dial func(Way) error) (err error) {
	way := Way{Env: route.env, Sessions: route.env.Transport}
	way.Sessions.ShowWaiting, way.Sessions.OnQueue = nil, t.pause // The one's line would garble the others' output.
	t.To, err = way.Env.Try(ctx, route.candidates, func(to target.Target) (err error) {
		t.Label = t.run.labels.of(to)
		if t.User, err = t.job.userOn(ctx, way.Env, to); err != nil {
			return err
		}
		if way.Login, err = way.Env.OwnLogin(to, t.job.port, t.User); err != nil {
			return err
		}
		way.Login.Transport = way.Env.Options.Way(way.Sessions)
		return dial(way)
	})
	t.Label = t.run.labels.of(t.To)
	return err
}
