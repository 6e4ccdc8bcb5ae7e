package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A job is one run of the command.
type job struct {
	env  *cli.Env
	user string // empty for the machine's default
	port int
	// candidates has just one, unless any match will do.
	candidates []target.Target
	labels     labels
}

// coverage is where the machines were looked for, and the namesakes that were left out.
type coverage struct {
	searched, stopped []string
}

// plan finds every machine before anything runs, and gives each to one job.
func plan(ctx context.Context, selections []Selection) (jobs []*job, covered coverage, err error) {
	byMachine := map[target.Identity]*job{}
	var stopped []target.Target
	for _, selection := range selections {
		found, err := selection.find(ctx)
		if err != nil {
			return nil, covered, err
		}
		if !target.IsID(selection.Query.Name) {
			covered.searched = append(covered.searched, selection.Env.Coverage(found.Reading))
		}
		stopped = append(stopped, found.Stopped...)
		for _, candidates := range found.Machines {
			next := &job{env: selection.Env, user: selection.User, port: selection.Port, candidates: candidates}
			if earlier := byMachine[candidates[0].Identity()]; earlier == nil {
				byMachine[candidates[0].Identity()] = next
				jobs = append(jobs, next)
			} else if err := earlier.merge(next); err != nil {
				return nil, covered, err
			}
		}
	}
	for _, t := range stopped {
		if byMachine[t.Identity()] == nil {
			covered.stopped = append(covered.stopped, t.ID)
		}
	}
	covered.searched = slices.Compact(slices.Sorted(slices.Values(covered.searched)))
	covered.stopped = slices.Compact(slices.Sorted(slices.Values(covered.stopped)))

	var all []target.Target
	for _, job := range jobs {
		// A stand-in must not be a machine that another job may use.
		standIns := slices.DeleteFunc(slices.Clone(job.candidates[1:]), func(t target.Target) bool {
			return byMachine[t.Identity()] != nil
		})
		for _, standIn := range standIns {
			byMachine[standIn.Identity()] = job
		}
		job.candidates = append(job.candidates[:1:1], standIns...)
		all = append(all, job.candidates...)
	}
	labels := newLabels(all)
	for _, job := range jobs {
		job.labels = labels
	}
	return jobs, covered, nil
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
	if len(other.candidates) == 1 {
		j.candidates = other.candidates // This very machine is wanted, so no other can stand in.
	}
	return nil
}

func (s Selection) find(ctx context.Context) (resolve.Selection, error) {
	found, err := s.Env.Select(ctx, s.Query)
	return found, s.Env.FailedOn("nothing was run: cannot find "+s.Query.Word, s.Query, explainList(s.Query.Name, err))
}

// explainList is for those who write several names as other tools take them.
func explainList(name string, err error) error {
	if !errors.Is(err, target.ErrNotFound) || !strings.Contains(name, ",") || strings.Contains(name, "=") {
		return err
	}
	return &hint.Error{Problem: report.Explain(err).Problem, Hint: "Put spaces between targets, not commas."}
}

// ParseSelections reads each [USER@]TARGET. Those with the same settings share their credentials.
func ParseSelections(
	ctx context.Context, out report.Output, reader *sources.Reader, words []string, port string, hasPort bool,
) ([]Selection, error) {
	var all []Selection
	var envs []*cli.Env
	for _, word := range words {
		chosen, err := reader.ToReach(ctx, word)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(envs, func(env *cli.Env) bool { return reflect.DeepEqual(env.Options, chosen.Options) })
		if at < 0 {
			at, envs = len(envs), append(envs, cli.New(out, chosen.Options))
		}
		selection := Selection{Query: chosen.Query, User: chosen.User, Env: envs[at]}
		if selection.Port, err = chosen.ChoosePort(port, hasPort); err != nil {
			return nil, err
		}
		all = append(all, selection)
	}
	return all, nil
}
