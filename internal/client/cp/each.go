package cp

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// fleetCopy is one copy to or from many machines.
type fleetCopy struct {
	*each.Run
	request transfer.Request
	folders *each.Folders // nil for an upload
	bar     transfer.Bar

	mu     sync.Mutex
	total  transfer.Result
	forget []func()
}

// RunEach copies to every match, or from every match into a folder of its own.
func RunEach(ctx context.Context, machines each.Request, request transfer.Request) error {
	if !request.Upload && (request.Destination == "-" || request.Destination == "") {
		return &hint.Error{Problem: "--each needs a folder to copy into", Hint: "Name one, or write . for this one."}
	}
	plan, err := each.Find(ctx, machines)
	if err != nil {
		return explainCutName(request.Remote, err)
	}
	c := &fleetCopy{request: request}
	if !request.Upload {
		if c.folders, err = plan.Folders(ctx, statedir.Default(), request.Destination, request.DryRun); err != nil {
			return err
		}
		defer c.folders.RemoveUnused()
	}

	began := time.Now()
	c.Run, ctx = plan.Start(ctx)
	c.Progress = c.bar.String
	c.Do(ctx, c.work)
	c.total.Took = time.Since(began)
	c.Console.Tell(summary(c.total, request.DryRun))
	if err := c.Finish(); err != nil {
		return err
	}
	for _, forget := range c.forget {
		forget()
	}
	return nil
}

func (c *fleetCopy) work(ctx context.Context, task *each.Task) {
	var result transfer.Result
	task.Err = task.Reach(ctx, func(way each.Way) (err error) {
		listing := c.Console.Stdout.Labelled(task.Label)
		// The machines share the sessions that one copy would have, since all draw on one quota and one link.
		job := newCopy(way, c.request, max(1, DefaultSessions/c.AtOnce()))
		job.Bar, job.OneOfMany, job.Stdout = &c.bar, true, listing
		if c.folders != nil {
			job.Destination, job.IntoFolder = filepath.ToSlash(c.folders.Of(way.Login.To)), job.DryRun
		}
		var began bool
		if result, began, err = copyBy(ctx, way, job, func() error { return task.MayBegin(ctx) }); began {
			task.Outcome = each.Failed
		}
		return err
	})
	if task.Outcome == each.NotRun {
		return
	}
	for _, notice := range result.Notices {
		c.Console.Tell(fmt.Sprintf("%s: warning: %s.", task.Label, notice))
	}
	errs := result.Failures
	if result.Err != nil {
		errs = append(errs, result.Err)
	}
	if len(errs) == 0 {
		task.Outcome = each.Succeeded
	} else {
		task.Err = errs[len(errs)-1]
		for _, err := range errs[:len(errs)-1] {
			c.Console.Tell(task.Label + ": " + report.Explain(err).Problem)
		}
	}
	c.count(result)
}

func (c *fleetCopy) count(result transfer.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total.Files += result.Files
	c.total.Bytes += result.Bytes
	c.total.Unchanged += result.Unchanged
	c.total.Failures = append(c.total.Failures, result.Failures...)
	if result.Forget != nil {
		c.forget = append(c.forget, result.Forget)
	}
}
