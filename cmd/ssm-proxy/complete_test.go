package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestCompletionKeepsAccountsApartAndOutlastsASlowAnswer(t *testing.T) {
	prod, dev := sandbox.FleetAccounts[0].ID, sandbox.FleetAccounts[2].ID
	h := newHarness(t, sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "x-prod"}, {Name: "x-abroad", Region: "eu-west-1"}, {Name: "x-dev", Account: dev},
	}}))
	h.useProfiles()
	tab := func(flags ...string) outcome {
		return h.run(slices.Concat([]string{"__completeNoDesc", "ssh"}, flags, []string{"x"})...)
	}
	// A busy machine may miss the first answer, so this presses Tab again once the fetch has ended.
	expect := func(name string, flags ...string) {
		t.Helper()
		awaitChildren(t.Context())
		if got := tab(flags...); got.stdout != name+"\n:4\n" || len(got.calls) > 0 {
			t.Errorf("want %s from the cache, got %v after %d calls", name, got, len(got.calls))
		}
	}

	h.Inject(sandbox.DescribeInstances, sandbox.Fault{Hang: true})
	if got := tab(); got.stdout != ":4\n" {
		t.Errorf("with no answer: %v", got)
	}
	rig.Await(t, "the call", func() bool { return len(h.Calls(sandbox.DescribeInstances)) > 0 })
	h.Clear(sandbox.DescribeInstances)
	expect("x-prod")

	tab("--region", "eu-west-1")
	expect("x-abroad", "--region", "eu-west-1")
	rig.WriteFile(t, h.ConfigFile(), strings.ReplaceAll(rig.ReadFile(t, h.ConfigFile()), prod, dev))
	if got := tab(); strings.Contains(got.stdout, "x-prod") {
		t.Errorf("for another account: %v", got)
	}
	expect("x-dev")
}
