package policy

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

// A Workload is the jobs whose OpenID Connect tokens have some claims. They all are the user of its name.
type Workload struct {
	// Name and Groups are the job's user, whose name no person may have, and its groups.
	Name string `yaml:"name"`
	// Issuer, Audience and Claims are what its token must match. Only `*` is special. Required.
	Issuer   string            `yaml:"issuer"`
	Audience string            `yaml:"audience"`
	Claims   map[string]string `yaml:"claims"`
	Groups   []string          `yaml:"groups"`
	// ValidFor is how long its sign-in lasts.
	ValidFor value.Duration `yaml:"valid_for"`
}

// Provider returns the settings that a job's sign-in depends on.
func (w *Workload) Provider() Provider { return Provider{Issuer: w.Issuer, ClientID: w.Audience} }

// proposals are the claims of a job that runs for a proposed change. That may come from anyone's fork, while the
// token's other claims name the repository that it is proposed to.
var proposals = map[string][]string{
	"event_name": {
		"pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment",
		"workflow_run", "issue_comment",
	},
	"pipeline_source": {"merge_request_event", "external_pull_request_event"},
}

// Check says why a token's claims are not a job's of this workload, if they are not.
func (w *Workload) Check(claims map[string]string) error {
	var faults []error
	for name, pattern := range w.Claims {
		if stated, isStated := claims[name]; !isStated || !matches(pattern, stated) {
			faults = append(faults, fmt.Errorf("its %s is %.200q", name, stated))
		}
	}
	for name, values := range proposals {
		if slices.Contains(values, claims[name]) && w.Claims[name] != claims[name] {
			faults = append(faults, fmt.Errorf("its %s is %s, which a fork can cause", name, claims[name]))
		}
	}
	return errors.Join(faults...)
}

// IsWorkload reports whether a name is a workload's.
func (p *Policy) IsWorkload(name string) bool { return p.workloads[name] != nil }
