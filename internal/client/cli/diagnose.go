package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// suggestionTimeout is how long a failure waits for the lookup that may explain it.
const suggestionTimeout = 5 * time.Second

// suggestNames puts the names that were probably meant into the error for one that matches nothing.
func (e *Env) suggestNames(ctx context.Context, query target.Query, err error) error {
	if !errors.Is(err, target.ErrNotFound) || target.IsSelector(query.Name) || target.LooksLikeID(query.Name) {
		return err
	}
	meant := e.nearSuffixes(query)
	if len(meant) == 0 {
		meant = e.nearNames(ctx, query)
	}
	if len(meant) == 0 {
		return err
	}
	return report.ExtendHint(hint.DidYouMean(meant), err, "")
}

// nearSuffixes takes the last label of a name for a mistyped suffix.
func (e *Env) nearSuffixes(query target.Query) (meant []string) {
	label := target.SuffixOf(query.Word)
	if label == "" || e.Options.Suffix != "" {
		return nil
	}
	name, _ := target.LastLabel(query.Name)
	for _, suffix := range hint.Nearest(label, setup.Suffixes(e.State)) {
		meant = append(meant, name+"."+suffix+".ssm")
	}
	return meant
}

// nearNames keeps the rest of the word, since its suffix and region say which machine a name means.
func (e *Env) nearNames(ctx context.Context, query target.Query) (meant []string) {
	name, _ := target.CutAny(query.Name)
	before, after, isTyped := strings.Cut(query.Word, name)
	if !isTyped {
		return nil // It is an alias's HostName.
	}
	ctx, cancel := context.WithTimeout(ctx, suggestionTimeout)
	defer cancel()
	list := func(ctx context.Context, scope target.Scope) ([]target.Target, error) {
		return e.Resolver.Running(ctx, scope, resolve.Filter{})
	}
	var names []string
	for _, match := range resolve.SurveyScopes(ctx, query.Scopes(), list).Matches {
		if openssh.IsHostName(match.Name) { // Whoever may tag an instance chooses its name.
			names = append(names, match.Name)
		}
	}
	for _, near := range hint.Nearest(name, slices.Compact(slices.Sorted(slices.Values(names)))) {
		meant = append(meant, before+near+after)
	}
	return meant
}

// checkRunning refuses a machine that is known to be stopped, and that nothing is going to start.
func (e *Env) checkRunning(to target.Target) error {
	if !to.IsStopped() || e.Options.Start || e.Options.Wait > 0 {
		return nil
	}
	return &hint.Error{Problem: "it is " + to.State, Hint: "--start starts stopped instances.", Flags: "start"}
}

// explainNotConnected looks an id up to find the cause, since AWS gives TargetNotConnected for many.
func (e *Env) explainNotConnected(ctx context.Context, to target.Target, err error) error {
	if !awsapi.IsNotConnected(err) || to.Kind != target.Instance {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, suggestionTimeout)
	defer cancel()
	if !to.LookedUp {
		to, _ = e.Resolver.Describe(ctx, to) // If that fails, the general hint stands.
	}
	if stopped := e.checkRunning(to); stopped != nil {
		return stopped
	}
	if to.State != "running" {
		return err
	}
	return report.WithHint(err, "The instance is running, so check that its SSM agent does, "+
		"and can reach AWS. --wait 2m waits for one that is booting.", "wait")
}
