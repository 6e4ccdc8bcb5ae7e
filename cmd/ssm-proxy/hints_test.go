package main

import (
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestAMachineThatCannotBeReachedGetsOneTrueHint(t *testing.T) {
	const stopped, silent = "i-0000000000000000a", "i-0000000000000000b"
	h := newHarness(t, sandbox.NewWithoutSSHD(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{ID: stopped, Name: "archive", State: sandbox.Stopped},
		{ID: silent, Name: "builder", Disconnected: true},
	}}))
	h.succeed("setup", "--ssh-config", h.sshConfig, "--suffix", "staging")
	for host, want := range map[string]string{
		"archive":            "it is stopped",
		stopped:              "it is stopped",
		"builder":            "The instance is running",
		silent:               "The instance is running",
		"biulder":            "Did you mean `builder`?",
		"builder.stagin.ssm": "Did you mean `builder.staging.ssm`?",
	} {
		for _, args := range [][]string{
			{"connect", "ec2-user@" + host}, {"forward", host, "-L", "0:80"}, {"shell", host},
			{"cp", "ec2-user@" + host + ":file", t.TempDir()}, {"exec", "ec2-user@" + host, "--", "true"},
		} {
			if got := h.run(args...); got.status == 0 || strings.Count(got.stderr, want) != 1 {
				t.Errorf("%q should say %q once: %v", args, want, got)
			}
		}
	}
}

func TestAForwardsWarningNamesTheMachinesRegion(t *testing.T) {
	h := newHarness(t, sandbox.NewWithoutSSHD(t, sandbox.Options{
		Instances: []sandbox.InstanceSpec{{Name: "api", Region: "eu-west-1"}},
	}))
	got := h.run("forward", "--regions=us-east-1,eu-west-1", "api", "-L", "0:typo.internal:5432", "--",
		"bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/$SSM_PROXY_PORT; echo >&3; cat <&3")
	if !strings.Contains(got.stderr, "(region eu-west-1,") || strings.Contains(got.stderr, "us-east-1") {
		t.Error(got)
	}
}

func TestAnIDsAccountIsRemembered(t *testing.T) {
	const id = "i-0000000000000000a"
	h := newHarness(t, sandbox.NewWithoutSSHD(t, sandbox.Options{
		EmptyPages: sandbox.NeverEmpty,
		Instances: []sandbox.InstanceSpec{{
			ID: id, Account: sandbox.FleetAccounts[2].ID, Region: "eu-west-1", Tags: map[string]string{"ssm-proxy:user": "app"},
		}},
	}))
	h.useProfiles()
	h.succeed("setup", "--ssh-config", h.sshConfig, "--all-profiles", "--regions=us-east-1,eu-west-1")
	lookups := func() (count int) {
		got := h.ssh("-G", id)
		if !strings.Contains(got.stdout, "user app\n") {
			t.Fatal(got)
		}
		for _, call := range got.calls {
			if call.Operation == sandbox.DescribeInstances {
				count++
			}
		}
		return count
	}
	if first, again := lookups(), lookups(); first <= again || again != 1 {
		t.Errorf("%d lookups, and then %d", first, again)
	}
}
