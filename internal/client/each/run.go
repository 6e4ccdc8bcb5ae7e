package each

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/ssm-proxy/ssm-proxy/internal/client/term"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
)

// A Run is a Plan under way.
type Run struct {
	*Plan
	Console *Console
	// Progress returns more for the status line. It may be nil.
	Progress func() string

	halted  atomic.Bool // by --fail-fast
	running atomic.Int64

	mu    sync.Mutex
	tally summary
}

// Start returns a run, and the context for its work, which also ends if the output cannot be written.
func (p *Plan) Start(ctx context.Context) (*Run, context.Context) {
	ctx, abort := context.WithCancelCause(ctx)
	console := newConsole(ctx, abort, p.Out.Stdout, p.Out.Stderr)
	return &Run{Plan: p, Console: console, tally: summary{coverage: p.coverage}}, ctx
}

// Do calls work for every job, even once the run has been stopped. work fills in the task's result.
func (r *Run) Do(ctx context.Context, work func(context.Context, *Task)) {
	if waiting := len(r.jobs) - r.AtOnce(); waiting > 0 {
		r.Console.Tell(fmt.Sprintf("working on %d of %d machines at a time, so %d must wait for a command to end; "+
			"--parallel changes that", r.AtOnce(), len(r.jobs), waiting))
	}
	if r.Console.Stderr.isTerminal {
		defer term.Refresh(ctx, r.status, r.Console.showStatus)()
	}
	var workers errgroup.Group
	workers.SetLimit(r.AtOnce())
	for _, job := range r.jobs {
		workers.Go(func() error {
			task, ctx := r.newTask(ctx, job)
			work(ctx, task)
			task.end()
			if r.FailFast && task.Outcome != Succeeded {
				r.halted.Store(true)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.Console.Tell(r.tally.add(task.Result)...)
			return nil
		})
	}
	_ = workers.Wait() // Each failure is in the tally.
}

func (r *Run) status() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	done, running := len(r.tally.labels[Succeeded]), int(r.running.Load())
	status := fmt.Sprintf("%d done, %d running, %d waiting, %d failed",
		done, running, len(r.jobs)-r.tally.total-running, r.tally.total-done)
	if r.Progress != nil {
		status += " " + r.Progress()
	}
	return status
}

// Finish prints the summary, and fails unless all the work succeeded and all of its output was delivered.
func (r *Run) Finish() error {
	defer r.Console.abort(nil)
	lost := r.Console.failure()
	if lost != nil {
		r.Console.Tell(report.Explain(lost).Problem)
	}
	r.Console.Tell(r.tally.lines()...)
	if lost != nil || !r.tally.allSucceeded() {
		r.Out.Log.Log(r.tally.lines()...)
		return report.ErrReported
	}
	return nil
}
