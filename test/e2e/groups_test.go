package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestAGroupInEveryCommand(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Group: "Web", LifecycleState: "Standby"},
		{Group: "Web", Disconnected: true},
		{Group: "Web"},
		{Group: "web"},
		{Group: "Jobs"},
		{Group: "Jobs", LifecycleState: "Terminating:Wait"},
		{Group: "Jobs"},
	}})
	home := func(index int) string { return r.Instances()[index].Home(sandbox.DefaultUser) }

	// ssh leaves the case of a name alone if it has a colon.
	rig.Contains(t, r.SSH("ec2-user@any.asg:Web.ssm", "echo $HOME").OK(), home(2))
	rig.Contains(t, r.SSH("ec2-user@asg:web.ssm", "echo $HOME").OK(), home(3))
	rig.Contains(t, r.Proxy("ssh", "--any", "ec2-user@asg:Web", "echo $HOME").Run().Stdout, home(2))

	r.Proxy("cp", r.Write("note", "text"), "ec2-user@[asg:web]:").OK()
	rig.Same(t, rig.ReadFile(t, filepath.Join(home(3), "note")), "text")

	r.Proxy("cp", r.Path("note"), "ec2-user@asg:web:again").OK()
	rig.Same(t, rig.ReadFile(t, filepath.Join(home(3), "again")), "text")

	result := r.Proxy("exec", "ec2-user@asg:Jobs", "--", "echo $HOME").Run()
	rig.Contains(t, result.Stdout, home(4), home(6))
	if result.Code != 0 || strings.Contains(result.Stdout, home(5)) {
		t.Errorf("exec: %+v", result)
	}

	rig.Contains(t, r.Proxy("doctor", "--any", "ec2-user@asg:Web").Run().Stdout, "2 of 3 instances are in service")
	r.Deny("autoscaling:DescribeAutoScalingGroups")
	rig.Contains(t, r.Proxy("doctor", "--ssh-config", r.SSHConfig, "ec2-user@asg:web.ssm").Run().Stdout,
		"FAIL  group", "autoscaling:DescribeAutoScalingGroups")
}
