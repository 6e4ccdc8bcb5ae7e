package e2e

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestDoctorChecksExec(t *testing.T) {
	forced := sandbox.InstanceSpec{Name: "forced", SSHDConfig: []string{"ForceCommand true"}}
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{webServer("web"), forced}})
	report := r.Proxy("doctor", "--for", "exec", "web").OK()
	rig.Contains(t, report, `logged in as "ubuntu"`, "sshd runs commands")
	rig.Lacks(t, report, "ssh configuration")

	result := r.Proxy("doctor", "--for", "exec", "ec2-user@forced").Run()
	wantStatus(t, result, 1)
	rig.Contains(t, result.Stdout, "FAIL  exec", "ForceCommand")
}

func TestDoctorChecksShellAndForwardWithNoKey(t *testing.T) {
	r := quick(t, sandbox.Options{KMS: sandbox.KMSWithChallenge, Instances: []sandbox.InstanceSpec{
		{Name: "web"}, {Name: "old", AgentVersion: "3.0.196.0"},
	}})
	r.Deny("ec2-instance-connect:SendSSHPublicKey")
	rig.Contains(t, r.Proxy("doctor", "--for", "shell", "web").OK(), "a shell opens")
	rig.Contains(t, r.Proxy("doctor", "--for", "forward", "web").OK(), "and to hosts behind it")
	rig.Contains(t, r.Proxy("doctor", "--for", "forward", "old").OK(), "warn  forward", "not to hosts behind it")

	for _, test := range []struct{ denied, command, policy string }{
		{"kms:GenerateDataKey", "shell", "user-kms.json"},
		{"ssm:StartSession", "shell", "user-shell.json"},
		{"ssm:StartSession", "forward", "user-forward.json"},
	} {
		r.Deny(test.denied)
		result := r.Proxy("doctor", "--for", test.command, "web").Run()
		wantStatus(t, result, 1)
		rig.Contains(t, result.Stdout, "FAIL  "+test.command, test.denied, test.policy)
	}
}
