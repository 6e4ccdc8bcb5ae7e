package reach

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Finding is what AWS says of one part of a configuration.
type Finding struct {
	Subject string
	Result  string
	Failed  bool
}

// Survey lists the instances of every account and region, which takes each role, and counts each rule's.
func (c *Cloud) Survey(ctx context.Context, cfg *config.Config) []Finding {
	scopes := cfg.AllScopes()
	survey := resolve.SurveyScopes(ctx, scopes, c.list)
	failures := map[target.Scope]error{}
	for _, failure := range survey.Failures {
		failures[failure.Scope] = failure.Err
	}

	var findings []Finding
	for _, scope := range scopes {
		place := Lookup{Cloud: c, Config: cfg}.Describe(scope)
		finding := Finding{Subject: cmp.Or(scope.Role, "the gateway's own role") + " in " + place, Result: "works"}
		if err := failures[scope]; err != nil {
			finding.Result = awsapi.Explain(err).Problem
			finding.Failed = true
		}
		findings = append(findings, finding)
	}
	for _, rule := range cfg.AllRules() {
		result := countMatches(Lookup{Rules: policy.Rules{rule}}.covered(survey))
		if slices.ContainsFunc(rule.Scopes(), func(scope target.Scope) bool { return failures[scope] != nil }) {
			result += ", and perhaps more where the listing failed"
		}
		findings = append(findings, Finding{Subject: "rule " + rule.Name, Result: result})
	}
	return findings
}

func countMatches(matches []Match) string {
	online := 0
	for _, found := range matches {
		if found.Instance.Agent == "online" && !found.Instance.IsStopped() {
			online++
		}
	}
	switch len(matches) {
	case 0:
		return "matches 0 instances"
	case 1:
		return fmt.Sprintf("matches 1 instance, %d online", online)
	}
	return fmt.Sprintf("matches %d instances, %d online", len(matches), online)
}
