// Package each does one thing on every machine that some targets match, for exec and cp --each.
package each

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/endpoint"
)

// A Request says which machines to work on, and how many at a time.
type Request struct {
	Out     report.Output
	Sources *sources.Reader
	Targets []string // each is [USER@]TARGET
	Port    string
	HasPort bool // Without it, an alias's port goes before Port.

	All    bool // covers every account that is set up
	Online bool // leaves out machines that are stopped or offline

	Parallel int
	FailFast bool
	Timeout  time.Duration // for each machine; 0 for none
}

// A Plan is the machines of a run, which are all found before any is worked on.
type Plan struct {
	Request
	jobs     []*job
	labels   labels
	coverage coverage
}

// A job is the work on one machine.
type job struct {
	route
	// fallbacks are other profiles of the same account, for when the first is denied.
	fallbacks []route
	user      string // empty for the machine's default
	port      int
}

// A route is some settings, and the machines to try under them. There is just one, unless any match will do.
type route struct {
	env        *cli.Env
	candidates []target.Target
}

// Find gives each machine to one job.
func Find(ctx context.Context, request Request) (*Plan, error) {
	finder := &finder{Request: request}
	matches, err := finder.findAll(ctx)
	if err != nil {
		return nil, err
	}
	p := &Plan{Request: request, coverage: coverage{searched: finder.searched}}
	byMachine := map[target.Identity]*job{}
	for _, next := range matches {
		if earlier := byMachine[next.candidates[0].Identity()]; earlier == nil {
			byMachine[next.candidates[0].Identity()] = next
			p.jobs = append(p.jobs, next)
		} else if err := earlier.merge(next); err != nil {
			return nil, err
		}
	}
	for _, t := range finder.stopped {
		if byMachine[t.Identity()] == nil {
			p.coverage.stopped = append(p.coverage.stopped, t.ID)
		}
	}
	for _, job := range p.jobs {
		// A stand-in must not be a machine that another job may use.
		standIns := slices.DeleteFunc(slices.Clone(job.candidates[1:]), func(t target.Target) bool {
			return byMachine[t.Identity()] != nil
		})
		for _, standIn := range standIns {
			byMachine[standIn.Identity()] = job
		}
		job.candidates = append(job.candidates[:1:1], standIns...)
	}
	// These come before any machine is left out, so that a label does not depend on whether a namesake is online.
	p.labels = newLabels(p.Machines())
	p.coverage.searched = slices.Compact(slices.Sorted(slices.Values(p.coverage.searched)))
	p.coverage.stopped = slices.Compact(slices.Sorted(slices.Values(p.coverage.stopped)))
	if request.Online {
		err = p.keepOnline(ctx)
	}
	return p, err
}

// merge takes in a second mention of the job's machine.
func (j *job) merge(other *job) error {
	twice := func(what string, one, other any) error {
		return &hint.Error{
			Problem: fmt.Sprintf("%s is named with two %ss, %#v and %#v", j.candidates[0].ID, what, one, other),
			Hint:    fmt.Sprintf("The command runs once on each machine. Run exec once for each %s.", what),
		}
	}
	switch {
	case other.user != "" && j.user != "" && other.user != j.user:
		return twice("user", j.user, other.user)
	case other.port != j.port:
		return twice("port", j.port, other.port)
	}
	j.user = cmp.Or(j.user, other.user)
	if len(other.candidates) == 1 && len(j.candidates) > 1 {
		j.route = other.route // This very machine is wanted, so no other can stand in.
	}
	return nil
}

func (j *job) userOn(ctx context.Context, env *cli.Env, to target.Target) (string, error) {
	if j.user != "" {
		return j.user, nil
	}
	return env.DefaultUser(ctx, to)
}

// Machines returns all that may be worked on.
func (p *Plan) Machines() (all []target.Target) {
	for _, job := range p.jobs {
		all = append(all, job.candidates...)
	}
	return all
}

// AtOnce is how many machines are worked on at a time. It keeps within an endpoint's connections, which all may share.
func (p *Plan) AtOnce() int {
	atOnce := min(p.Parallel, len(p.jobs))
	if slices.ContainsFunc(p.jobs, (*job).usesEndpoint) {
		return min(atOnce, endpoint.MaxTunnels)
	}
	return atOnce
}

func (j *job) usesEndpoint() bool { return j.env.Options.Transport == transport.Endpoint }

// FileName returns a machine's label as a file's name.
func (p *Plan) FileName(t target.Target) string { return p.labels.inFile(t, false) }
