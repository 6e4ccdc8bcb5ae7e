package execute

import (
	"cmp"
	"io"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
)

// A reporter is a way to show the commands' output.
type reporter interface {
	// begin is called for each job, from any goroutine.
	begin() hostOutput
	end()
}

// hostOutput is one job's part of a report.
type hostOutput interface {
	// streams is called only if the job gets as far as its command.
	streams(*each.Result) (stdout, stderr io.Writer, err error)
	// finish amends the result if it cannot show all of the output.
	finish(res *each.Result, took time.Duration)
}

// reportersFor puts the files first, so that the JSON has a failure to write them.
func reportersFor(request Request, run *each.Run) (reporters []reporter, _ error) {
	if request.OutDir != "" {
		files, err := newFileReport(request.OutDir, run.FileName)
		if err != nil {
			return nil, err
		}
		reporters = append(reporters, files)
	}
	if request.JSON {
		reporters = append(reporters, &jsonReport{out: run.Console.Stdout})
	} else if request.OutDir == "" {
		reporters = append(reporters, lineReport{run.Console})
	}
	return reporters, nil
}

// hostOutputs is one job's part of every report.
type hostOutputs []hostOutput

func beginAll(reporters []reporter) (all hostOutputs) {
	for _, reporter := range reporters {
		all = append(all, reporter.begin())
	}
	return all
}

func (all hostOutputs) streams(res *each.Result) (stdout, stderr io.Writer, err error) {
	stdouts, stderrs := make([]io.Writer, len(all)), make([]io.Writer, len(all))
	for n, output := range all {
		if stdouts[n], stderrs[n], err = output.streams(res); err != nil {
			return nil, nil, err
		}
	}
	return io.MultiWriter(stdouts...), io.MultiWriter(stderrs...), nil
}

func (all hostOutputs) finish(res *each.Result, took time.Duration) {
	for _, output := range all {
		output.finish(res, took)
	}
}

// noteLoss takes the success from a command whose output was not all delivered.
func noteLoss(res *each.Result, err error) {
	res.Err = cmp.Or(res.Err, err)
	if err != nil && res.Outcome == each.Succeeded {
		res.Outcome = each.Unknown
	}
}

// lineReport prints each line as it comes, behind its host's label.
type lineReport struct{ console *each.Console }

func (r lineReport) begin() hostOutput { return &hostLines{console: r.console} }

func (lineReport) end() {}

type hostLines struct {
	console        *each.Console
	stdout, stderr *each.Labeller
}

func (h *hostLines) streams(res *each.Result) (stdout, stderr io.Writer, _ error) {
	h.stdout, h.stderr = h.console.Stdout.Labelled(res.Label), h.console.Stderr.Labelled(res.Label)
	return h.stdout, h.stderr, nil
}

func (h *hostLines) finish(res *each.Result, _ time.Duration) {
	if h.stdout != nil {
		noteLoss(res, cmp.Or(h.stdout.Flush(), h.stderr.Flush()))
	}
}
