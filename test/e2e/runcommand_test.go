package e2e

import (
	"path/filepath"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestKeyDelivery(t *testing.T) {
	t.Parallel()
	linux, node := sandbox.InstanceSpec{}, sandbox.InstanceSpec{ID: "mi-0123456789abcdef0"}
	windows := sandbox.InstanceSpec{Platform: sandbox.Windows}
	for name, test := range map[string]struct {
		instance sandbox.InstanceSpec
		delivery string
		blind    bool // may describe nothing
		document string
	}{
		"auto, Linux":   {linux, "auto", false, ""},
		"auto, node":    {node, "auto", false, sandbox.ShellScriptDocument},
		"auto, Windows": {windows, "auto", false, sandbox.PowerShellScriptDocument},
		"run-command, no package": {
			sandbox.InstanceSpec{NoInstanceConnect: true}, "run-command", false, sandbox.ShellScriptDocument,
		},
		"run-command, blind": {windows, "run-command", true, sandbox.PowerShellScriptDocument},
	} {
		t.Run(name, func(t *testing.T) {
			r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{test.instance}})
			user := r.Instance.Spec().Users[0]
			if user == sandbox.Administrator {
				tools.Need(t, "pwsh")
				r.Instance.AddCommandEnv("PSModulePath=" + rig.RepoPath("test/e2e/testdata/powershell"))
			}
			if test.blind {
				r.Deny("ec2:DescribeInstances")
				r.Deny("ssm:DescribeInstanceInformation")
			}
			r.SSH(user+"@"+r.Instance.ID(), "true").With("SSM_PROXY_KEY_DELIVERY=" + test.delivery).OK()
			document := ""
			for _, call := range r.Calls(sandbox.SendCommand) {
				document = call.Document
			}
			if document != test.document || (len(r.Calls(sandbox.SendSSHPublicKey)) > 0) != (document == "") {
				t.Errorf("calls: %+v", r.Calls(sandbox.SendCommand, sandbox.SendSSHPublicKey))
			}
		})
	}
}

func TestRunCommandIsNeverTheDefault(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{ID: "mi-0123456789abcdef0"}}})
	rig.Contains(t, r.SSH(r.Login, "true").Run().Stderr, "--key-delivery auto", "Permission denied")
	if len(r.Calls(sandbox.SendCommand)) > 0 {
		t.Error("a command was sent")
	}
	rig.Contains(t, r.SSH("nobody-here@"+r.Instance.ID(), "true").With("SSM_PROXY_KEY_DELIVERY=auto").Run().Stderr,
		"there is no user nobody-here")
}

func TestSshdRefusesADeliveredKeyOnceItHasExpired(t *testing.T) {
	r := quick(t, sandbox.Options{})
	// The script's clock runs two minutes behind sshd's.
	r.Instance.AddCommandPath(filepath.Dir(r.Script("slow/date",
		`if [ "$1" = +%s ]; then echo $(($(/bin/date +%s) - 120)); else /bin/date "$@"; fi`)))
	rig.Contains(t, r.SSH(r.Login, "true").With("SSM_PROXY_KEY_DELIVERY=run-command").Run().Stderr, "Permission denied")
	rig.Contains(t, r.Instance.SSHDLog(), "Refused by key options")
}
