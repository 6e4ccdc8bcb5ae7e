// Package execute is the exec command.
package execute

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
)

// Request is one command for many machines.
type Request struct {
	each.Request
	Command string // for the remote user's shell
	// Script is a local file to run in place of Command.
	Script    string
	Arguments []string
	Stdin     bool // gives our input to each command

	DryRun bool
	JSON   bool
	OutDir string // empty for none
}

// run is one Request under way.
type run struct {
	*each.Run
	command   string
	script    *script // nil unless it replaces the command
	input     input
	reporters []reporter
}

// Run runs the command on every match, and fails unless it succeeded on all of them.
func Run(ctx context.Context, request Request) (err error) {
	r := &run{command: request.Command}
	if request.Script != "" {
		if r.script, err = readScript(request.Script, request.Arguments); err != nil {
			return err
		}
	}
	if err := checkOutDir(request.OutDir); err != nil {
		return err
	}
	var given io.Reader
	if request.Stdin {
		given = stdio.Input()
	} else if stdio.InputWaiting() && !request.DryRun {
		return errInput("nothing was run: ")
	}
	plan, err := each.Find(ctx, request.Request)
	if err == nil && r.script != nil {
		err = checkCanRunScripts(plan.Machines())
	}
	if err != nil {
		return err
	}
	if request.DryRun {
		return plan.Preview(ctx, request.JSON)
	}

	r.Run, ctx = plan.Start(ctx)
	if r.input, err = openInput(ctx, given, r.Console.Tell); err != nil {
		return err
	}
	defer r.input.discard()
	if r.reporters, err = reportersFor(request, r.Run); err != nil {
		return err
	}
	r.Do(ctx, r.work)
	for _, reporter := range r.reporters {
		reporter.end()
	}
	if r.input.isUnread() {
		late := errInput("")
		r.Console.Tell(late.Problem, late.Hint)
		err = report.ErrReported
	}
	return cmp.Or(r.Finish(), err)
}

func (r *run) work(ctx context.Context, task *each.Task) {
	began := time.Now()
	output := beginAll(r.reporters)
	if task.Err = r.do(ctx, task, output); task.Err != nil && ctx.Err() != nil {
		task.Err = each.WhyStopped(ctx)
	}
	output.finish(&task.Result, time.Since(began))
}
