package main

import (
	"os"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestExpiredProfilesOfOnePortalGiveOneHint(t *testing.T) {
	h := newHarness(t, sandbox.NewWithoutSSHD(t, sandbox.Options{}))
	h.useProfiles()
	h.succeed("setup", "--all-profiles", "--regions", "eu-west-1", "--ssh-config", h.sshConfig)
	h.must(os.Remove(h.FleetTokenFile()))
	for _, command := range []string{"list", "hosts", "inventory"} {
		got := h.run(command, "--all")
		if got.status != 1 || strings.Count(got.stderr, "has expired") != 1 ||
			strings.Count(got.stderr, "ssm-proxy login") != 1 {
			t.Errorf("%s: %v", command, got)
		}
		for _, account := range sandbox.FleetAccounts {
			if !strings.Contains(got.stderr, account.Profile) {
				t.Errorf("%s does not name %s: %v", command, account.Profile, got)
			}
		}
	}
}
