package each

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A preview is one machine of a dry run. Scripts depend on these names.
type preview struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Label   string `json:"label"`
	Account string `json:"account"`
	Region  string `json:"region"`
	User    string `json:"user"`
	State   string `json:"state"`
	Agent   string `json:"agent"`
}

// Preview lists the machines in their order, and starts no session. It fails if one's user cannot be told.
func (p *Plan) Preview(ctx context.Context, asJSON bool) (err error) {
	if err := p.askAgents(ctx); err != nil {
		return err
	}
	const maxLookups = 8
	previews, errs := make([]preview, len(p.jobs)), make([]error, len(p.jobs))
	var lookups errgroup.Group
	lookups.SetLimit(maxLookups)
	for n, job := range p.jobs {
		lookups.Go(func() error {
			t := job.candidates[0]
			previews[n] = preview{
				ID: t.ID, Name: t.Name, Label: p.labels.of(t), Account: t.Account, Region: cmp.Or(t.Region, t.Scope.Region),
				State: t.State, Agent: t.Agent,
			}
			previews[n].User, errs[n] = job.userOn(ctx, job.env, t)
			return nil
		})
	}
	_ = lookups.Wait() // Each failure is in errs.

	rows := [][]string{{"ID", "NAME", "ACCOUNT", "REGION", "USER", "STATE", "AGENT"}}
	for _, m := range previews {
		rows = append(rows, []string{m.ID, m.Name, m.Account, m.Region, m.User, m.State, m.Agent})
	}
	text := safetext.Table(rows)
	if asJSON {
		text, err = safetext.JSON(previews)
	}
	if err == nil {
		_, err = io.WriteString(p.Out.Stdout, text)
	}
	if err != nil {
		return err
	}
	tally := summary{coverage: p.coverage}
	var lines []string
	for n, failure := range errs {
		if failure != nil {
			lines = append(lines, tally.add(Result{Label: previews[n].Label, Outcome: NotRun, Err: failure})...)
			err = report.ErrReported
		}
	}
	lines = append(append(lines, tally.hints...), p.coverage.lines()...)
	for _, line := range append(lines, fmt.Sprintf("%d matched, and nothing was run", len(previews))) {
		p.Out.Notef("%s", line)
	}
	return err
}
