package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Failure is a place that could not be listed in full.
type Failure struct {
	Place target.Place
	Err   error
	// Partial is set if either EC2 or Systems Manager still returned instances.
	Partial bool
}

// Failed reports whether every place failed completely.
func (l Listing) Failed() bool {
	return len(l.Failures) == len(l.Places) && !slices.ContainsFunc(l.Failures, func(f Failure) bool { return f.Partial })
}

// Report prints the failures, in one message for each cause, and returns the error for the command to end with.
func (l Listing) Report(env *cli.Env) error {
	if len(l.Failures) == 0 {
		return nil
	}
	for rest := slices.Clone(l.Failures); len(rest) > 0; {
		first := rest[0]
		var regions, profiles []string
		rest = slices.DeleteFunc(rest, func(other Failure) bool {
			if !first.hasSameCause(other) {
				return false
			}
			scope := other.Place.Scope
			regions = appendNew(regions, scope.Region)
			profiles = appendNew(profiles, awsconfig.Options{Profile: scope.Profile}.ProfileName())
			return true
		})
		_ = env.Out.Error(first.describe(env, regions, profiles))
	}
	return report.ErrReported
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (f Failure) hasSameCause(other Failure) bool {
	alike := other.Place.Scope.Profile == f.Place.Scope.Profile &&
		report.Explain(other.Err).Problem == report.Explain(f.Err).Problem
	return other.Partial == f.Partial && (alike || awsconfig.SameSignIn(f.Err, other.Err))
}

func (f Failure) describe(env *cli.Env, regions, profiles []string) error {
	action := "cannot list instances"
	if f.Partial {
		action = "the list is incomplete"
	}
	switch {
	case len(profiles) > 1:
		return fmt.Errorf("%s (profiles %s, which share one sign-in): %w", action, strings.Join(profiles, ", "), f.Err)
	case len(regions) > 1:
		return fmt.Errorf("%s (regions %s, profile %s): %w", action, strings.Join(regions, ","), profiles[0], f.Err)
	}
	return env.Failed(action, f.Place.Scope, f.Err)
}
