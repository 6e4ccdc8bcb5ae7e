// Package execute is the exec command.
package execute

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Request is one command for many machines.
type Request struct {
	Selections []Selection
	Command    string // for the remote user's shell
	Parallel   int
	JSON       bool

	Stdout, Stderr io.Writer
}

// A Selection is one [USER@]TARGET, with the settings that its suffix brings.
type Selection struct {
	Query target.Query
	User  string // empty for each machine's own
	Port  int
	Env   *cli.Env
}

// An outcome is how far a command got on one machine. The values appear in the JSON.
type outcome string

const (
	succeeded outcome = "ok"
	failed    outcome = "failed"
	unknown   outcome = "unknown" // It may have run, but its status or some of its output is missing.
	notRun    outcome = "not-run"
)

// result is what happened on one machine.
type result struct {
	to    target.Target
	label string
	user  string

	outcome  outcome
	exitCode *int   // nil unless the command exited
	signal   string // what killed it, if anything
	err      error  // nil if the exit code or the signal says it all
	took     time.Duration
}

var errInterrupted = &hint.Error{Problem: "interrupted", Hint: "Check what the command did before running it again."}

// run is one Request under way.
type run struct {
	Request
	console *console
	report  reporter
	pacers  pace.Pacers[target.Scope]
	// input ends when the commands' input should.
	input context.Context
}

// Run runs the command on every match, and fails unless it succeeded on all of them.
func Run(ctx context.Context, request Request) error {
	if stdio.InputWaiting() {
		return errInput("nothing was run: ")
	}
	jobs, covered, err := plan(ctx, request.Selections)
	if err != nil {
		return err
	}

	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	r := &run{Request: request, console: newConsole(ctx, abort, request.Stdout, request.Stderr)}
	r.input = untilInputIsKnown(ctx, r.console.tell)
	r.report = lineReport{r.console}
	if request.JSON {
		r.report = &jsonReport{out: r.console.stdout}
	}

	var mu sync.Mutex
	tally := summary{coverage: covered}
	var workers errgroup.Group
	atOnce := parallelism(jobs, request.Parallel)
	workers.SetLimit(atOnce)
	if waiting := len(jobs) - atOnce; waiting > 0 {
		r.console.tell(fmt.Sprintf("working on %d of %d machines at a time, so %d must wait for a command to end; "+
			"--parallel changes that", atOnce, len(jobs), waiting))
	}
	for _, job := range jobs {
		workers.Go(func() error {
			output := r.report.begin()
			result := r.do(ctx, job, output)
			output.finish(&result)
			mu.Lock()
			defer mu.Unlock()
			r.console.tell(tally.add(result)...)
			return nil
		})
	}
	_ = workers.Wait() // Each failure is in the tally.
	r.report.end()

	lost := r.console.failure()
	if lost != nil {
		r.console.tell(report.Explain(lost).Problem)
	}
	unread := stdio.InputWaiting()
	if unread {
		late := errInput("")
		r.console.tell(late.Problem, late.Hint)
	}
	r.console.tell(tally.lines()...)
	if lost != nil || unread || !tally.allSucceeded() {
		statedir.Default().Log(tally.lines()...)
		return report.ErrReported
	}
	return nil
}

// whyStopped explains the end of a run's context.
func whyStopped(ctx context.Context) error {
	if lost, ok := errors.AsType[*hint.Error](context.Cause(ctx)); ok {
		return lost
	}
	return errInterrupted
}
