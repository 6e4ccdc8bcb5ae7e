package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/iam"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

const (
	usualPolicies = "user user-fleet"
	// ownPolicy marks a scenario that takes a policy of the user's own writing.
	ownPolicy = "-"
	// nameLookup checks that no machine has the same name as a container.
	nameLookup = "ec2:DescribeInstances"
)

// TestEachCommandKeepsToItsPolicies runs each scenario with only the policies that docs/security.md gives it.
func TestEachCommandKeepsToItsPolicies(t *testing.T) {
	h := newCallsHarness(t, sandbox.KMSWithChallenge)
	setupState := h.stateEntries()
	trial := iam.NewTrial(t)
	h.Enforce(trial.AllowsCall)
	for _, s := range slices.Concat(scenarios(h), policyScenarios(h)) {
		if s.policies == ownPolicy {
			continue
		}
		policies := cmp.Or(s.policies, usualPolicies)
		trial.Attach(strings.Fields(policies)...)
		got := callCheck{harness: *h, scenario: s, setupState: setupState}.cleanRun()
		if got.status != 0 || s.works != nil && !slices.Equal(got.worked, s.works) {
			t.Errorf("%s, under %s: %v", s.line, policies, got)
		}
		if denied := strings.Join(trial.TakeDenied(), " "); denied != s.doesWithout {
			t.Errorf("%s, under %s, was denied %q; want %q", s.line, policies, denied, s.doesWithout)
		}
	}
	trial.ExpectAllUsed("user", "user-database-login") // The database checks that one, and no call does.
}

// policyScenarios add the least policies that the manual promises, and the actions that no other scenario uses.
func policyScenarios(h *harness) []scenario {
	byImage, err := h.AddInstance(sandbox.InstanceSpec{Unmanaged: true, System: sandbox.Ubuntu})
	h.must(err)
	pipe := filepath.Join(h.t.TempDir(), "pipe")
	h.must(syscall.Mkfifo(pipe, 0o600))
	const byID = "ec2-user@" + webOnline
	return []scenario{
		{line: "plain-ssh " + byID + " pwd", policies: "user", doesWithout: "ec2:GetConsoleOutput"},
		{
			line: "exec --transport endpoint " + byID + " -- pwd", policies: "user user-endpoint",
			doesWithout: "ec2:GetConsoleOutput",
		},
		{line: "exec --transport endpoint " + byImage.ID() + " -- pwd", policies: usualPolicies + " user-endpoint"},
		{line: "forward " + webOnline + " -L 0:80 -- true", policies: "user user-forward"},
		{line: "shell " + webOnline, policies: "user user-shell user-kms"},
		{
			line: "forward ecs:shop/api -L 0:80 -- cat " + pipe, prepare: func() { go h.cutWhileRead(pipe) },
			policies: "user-containers user-containers-forward user-forward", doesWithout: nameLookup,
		},
		{line: "doctor ecs:shop/api", policies: usualPolicies + " user-containers user-kms"},
	}
}

// cutWhileRead waits for a command to read a pipe, and holds it there until its session has had to resume.
func (h *harness) cutWhileRead(pipe string) {
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0)
	if err != nil {
		h.t.Error(err)
		return
	}
	defer func() { _ = writer.Close() }()
	opened := len(h.Calls(sandbox.OpenDataChannel))
	for _, session := range h.OpenSessions() {
		session.Bye()
	}
	for len(h.Calls(sandbox.OpenDataChannel)) == opened && h.t.Context().Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
}
