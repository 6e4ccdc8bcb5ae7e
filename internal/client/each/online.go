package each

import (
	"context"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// askAgents marks each running machine as online or offline, unless it is reached without its agent.
func (p *Plan) askAgents(ctx context.Context) error {
	type place struct {
		env   *cli.Env
		scope target.Scope
	}
	unknown := map[place][]*target.Target{}
	for _, job := range p.jobs {
		for n, t := range job.candidates {
			if t.Agent == "" && !t.IsStopped() && !job.usesEndpoint() {
				unknown[place{job.env, t.Scope}] = append(unknown[place{job.env, t.Scope}], &job.candidates[n])
			}
		}
	}
	for at, targets := range unknown {
		var ids []string
		for _, t := range targets {
			ids = append(ids, t.ID)
		}
		online, err := at.env.Resolver.Online(ctx, at.scope, ids)
		if err != nil {
			return at.env.Failed("nothing was run: cannot tell which machines are online", at.scope, err)
		}
		slices.Sort(online)
		for _, t := range targets {
			t.Agent = "offline"
			if _, found := slices.BinarySearch(online, t.ID); found {
				t.Agent = "online"
			}
		}
	}
	return nil
}

// keepOnline fails if it would leave no machine, since a run that does nothing is no success.
func (p *Plan) keepOnline(ctx context.Context) error {
	if err := p.askAgents(ctx); err != nil {
		return err
	}
	p.jobs = slices.DeleteFunc(p.jobs, func(job *job) bool {
		first := job.candidates[0]
		job.candidates = slices.DeleteFunc(job.candidates, func(t target.Target) bool {
			return t.IsStopped() || t.Agent != "online" && !job.usesEndpoint()
		})
		switch {
		case len(job.candidates) > 0:
		case first.IsStopped():
			p.coverage.stopped = append(p.coverage.stopped, first.ID)
		default:
			p.coverage.offline = append(p.coverage.offline, first.ID)
		}
		return len(job.candidates) == 0
	})
	if len(p.jobs) == 0 {
		return &hint.Error{
			Problem: "nothing was run, since no match is online: " + strings.Join(p.coverage.lines(), ""),
			Hint:    "Without --online, --start starts stopped machines.",
		}
	}
	return nil
}
