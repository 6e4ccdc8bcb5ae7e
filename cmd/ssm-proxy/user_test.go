package main

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestTheLocalUserIsNeverGuessedButMayBeStated(t *testing.T) {
	local, err := user.Current()
	if err != nil {
		tools.Lack(t, "a name for the local user: "+err.Error())
	}
	h := newHarness(t, sandbox.New(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{
		Name: "odd", Users: []string{local.Username}, System: sandbox.System{Name: "Gentoo"},
	}}}))
	h.succeed("setup", "--ssh-config", h.sshConfig)
	refused := func(got outcome, reason string) {
		t.Helper()
		if got.status == 0 || got.worked != nil || !strings.Contains(got.stderr, reason) {
			t.Errorf("want %q, got %v", reason, got)
		}
	}
	loggedIn := func(got outcome) {
		t.Helper()
		if got.status != 0 || strings.Contains(got.stderr, "implies no user") {
			t.Error(got)
		}
	}
	stated := local.Username + "@odd.ssm"

	refused(h.ssh("odd.ssm", "true"), "implies no user")
	refused(h.run("ssh", "-F", h.sshConfig, "odd", "true"), "implies no user")
	loggedIn(h.ssh(stated, "true"))
	loggedIn(h.run("ssh", "-F", h.sshConfig, "-o", "ControlPath=none", stated, "true"))
	loggedIn(h.runProgram("sftp", "-F", h.sshConfig, "-o", "ControlPath=none", "-b", os.DevNull, stated))

	entries := filepath.Join(t.TempDir(), "entries")
	h.must(os.WriteFile(entries, []byte(h.succeed("hosts").stdout+"Include "+h.sshConfig+"\n"), 0o600))
	const entry = "odd.us-east-1." + sandbox.Account + ".ssm-host"
	refused(h.ssh("-F", entries, entry, "true"), "implies no user")
	loggedIn(h.ssh("-F", entries, "-l", local.Username, entry, "true"))
	h.must(os.WriteFile(entries, []byte(h.succeed("hosts").stdout), 0o600))
	refused(h.ssh("-F", entries, entry, "true"), "names no user")

	// With no ssh on PATH to ask, the lookup cannot tell that a user is stated.
	ssh, path := tools.Need(t, "ssh"), os.Getenv("PATH")
	t.Setenv("PATH", t.TempDir())
	loggedIn(h.runProgram(ssh, "-F", h.sshConfig, "-o", "ControlPath=none", stated, "true"))
	t.Setenv("PATH", path)

	// With nowhere to leave a record, `connect` cannot be told to refuse.
	t.Setenv("SSM_PROXY_STATE_DIR", filepath.Join(h.sshConfig, "not-a-folder"))
	t.Setenv("XDG_RUNTIME_DIR", h.sshConfig)
	refused(h.ssh("odd.ssm", "true"), "cannot be told which user")
}
