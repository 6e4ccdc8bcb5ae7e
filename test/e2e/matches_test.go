package e2e

import (
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestAnyTakesAMachineWhoseAgentIsConnected(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		0: {Name: "web", State: sandbox.Stopped},
		1: {Name: "web", Disconnected: true},
		2: {Name: "web"},
		3: {Name: "web"},
		4: {Name: "db"},
		5: {Name: "any.db"},
		6: {Name: "down", Disconnected: true},
		7: {Name: "down", Disconnected: true},
		8: {Name: "api", Disconnected: true, StalePing: true},
		9: {Name: "api"},
	}})
	machines := r.Instances()
	r.Proxy("connect", "web").Fails("3 instances match", "--any")
	rig.Same(t, reached(r, "any.web.ssm"), machines[2].ID())
	rig.Same(t, len(r.Calls(sandbox.StartSession)), 1)
	r.Proxy("connect", "any.db.ssm").Fails("two meanings", machines[4].ID(), machines[5].ID(), "--any")
	rig.Same(t, reached(r, "any.any.db.ssm"), machines[5].ID())
	r.Proxy("connect", "any.down").Fails("tried 2 of 2 matches", "not connected")
	r.Proxy("connect", "any.cache").Fails(`no instance matches "cache"`)

	// Where the agents' state is stale, only a dial can tell.
	home := machines[9].Home("ec2-user")
	rig.Same(t, reached(r, "any.api.ssm"), machines[9].ID())
	r.Proxy("cp", "--any", r.Write("note", "hello"), "ec2-user@api:").OK()
	rig.Same(t, rig.ReadFile(t, home+"/note"), "hello")
	report := r.Proxy("doctor", "--ssh-config", r.SSHConfig, "ec2-user@any.api.ssm").Run()
	if report.Code != 0 || !strings.Contains(report.Stdout, "on another match, "+machines[9].ID()) {
		t.Errorf("%+v", report)
	}
	isolateSSH(r)
	rig.Same(t, r.Proxy("ssh", "--any", "ec2-user@api", "pwd").OK(), home+"\n")
}

func TestSeveralTagsAndARunningMachineOverSSH(t *testing.T) {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Tags: map[string]string{"Env": "prod", "Role": "web"}, State: sandbox.Stopped},
		{Tags: map[string]string{"Env": "prod", "Role": "web"}},
		{Tags: map[string]string{"Env": "prod", "Role": "db"}},
		{Tags: map[string]string{"Env": "test", "Role": "web"}},
	}})
	want := r.Instances()[1]
	rig.Same(t, reached(r, "Env=prod+Role=web.ssm"), want.ID())
	isolateSSH(r)
	rig.Same(t, r.Proxy("ssh", "ec2-user@Env=prod,Role=web", "pwd").OK(), want.Home("ec2-user")+"\n")
}
