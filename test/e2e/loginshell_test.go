package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// ssh hands its ProxyCommand, and each command of a Match, to $SHELL.
func TestEveryToolLogsInUnderEveryShell(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"dash", "zsh", "fish", "nu"} {
		t.Run(shell, func(t *testing.T) {
			local := localUser(t)
			web := taggedFor("web", "deploy")
			web.Users = []string{"deploy", local}
			r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{web}})
			r.Setenv("SHELL", tools.Need(t, shell))
			r.Setenv("GIT_SSH_COMMAND", "ssh -F "+r.SSHConfig)
			const reason = `100% of $HOME; "a" (b) | *`
			setUp(r, "", "--reason", reason)
			sent := r.Write("sent", "data")

			// The local user's name is the hard one to state, since ssh gives the same for want of any.
			for user, host := range map[string]string{"deploy": "web.ssm", local: local + "@web.ssm"} {
				rig.Same(t, r.SSH(host, whoAmI).OK(), user)
				r.OpenSSH("scp", sent, host+":by-scp").OK()
				r.OpenSSH("scp", "-O", sent, host+":by-old-scp").OK()
				r.OpenSSH("sftp", "-b", "-", host).Input("put " + sent + " by-sftp").OK()
				r.Command("rsync", "-e", "ssh -F "+r.SSHConfig, sent, host+":by-rsync").OK()
				home := r.Instance.Home(user)
				for _, name := range strings.Fields("by-scp by-old-scp by-sftp by-rsync") {
					rig.Same(t, rig.ReadFile(t, filepath.Join(home, name)), "data")
				}

				git := tools.Need(t, "git")
				repository := filepath.Join(home, user)
				r.Command(git, "init", "-q", repository).OK()
				r.Command(git, "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.com",
					"commit", "--allow-empty", "-qm", "First").OK()
				uploadPack := "--upload-pack=git -c 'safe.directory=*' upload-pack"
				rig.Contains(t, r.Command(git, "ls-remote", uploadPack, host+":"+user).OK(), "HEAD")
			}
			rig.Same(t, r.Calls(sandbox.StartSession)[0].Reason, reason)
		})
	}
}
