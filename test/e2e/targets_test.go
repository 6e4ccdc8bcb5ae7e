package e2e

import (
	"io"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// reached logs in under a name, with strict host-key checking, and returns the instance dialled.
func reached(r *rig.Rig, host string) string {
	r.T.Helper()
	r.SSH("-o", "StrictHostKeyChecking=yes", "ec2-user@"+host, "true").OK()
	return r.Sessions()[len(r.Sessions())-1].Target()
}

func TestSSHByName(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "Web-01", Tags: map[string]string{"Role": "Primary"}, PrivateIP: "10.1.2.3"},
		{Name: "Web-01", Region: "eu-west-1"},
	}})
	home, abroad := r.Instances()[0].ID(), r.Instances()[1].ID()
	for host, want := range map[string]string{
		"Web-01.ssm": home, "Role=Primary.ssm": home, "10.1.2.3.ssm": home, r.Instance.Spec().PrivateDNS + ".ssm": home,
		"web-01.eu-west-1.ssm": abroad, abroad + ".eu-west-1.ssm": abroad,
		r.Instances()[1].Spec().PrivateDNS + ".ssm": abroad,
	} {
		if got := reached(r, host); got != want {
			t.Errorf("%s reached %s", host, got)
		}
	}
	r.Proxy("connect", "nobody.ssm").Fails(`no instance matches "nobody"`, "region us-east-1, profile default")

	r.Instance.SetState(sandbox.Terminated)
	replacement, err := r.AddInstance(sandbox.InstanceSpec{Name: "Web-01"})
	if err != nil {
		t.Fatal(err)
	}
	if got := reached(r, "web-01.ssm"); got != replacement.ID() {
		t.Errorf("the name still reaches %s", got)
	}
}

func TestAnIDNeedsNoLookup(t *testing.T) {
	r := quick(t, sandbox.Options{})
	reached(r, r.Instance.ID())
	if len(r.Calls(sandbox.DescribeInstances, sandbox.DescribeInstanceInformation)) > 0 {
		t.Errorf("calls: %+v", r.Calls())
	}
}

// isolateSSH keeps the ssh that `ssm-proxy ssh` finds away from the real home and /etc.
func isolateSSH(r *rig.Rig) {
	r.Write("known_hosts", "")
	bare := r.Write("bare", r.Isolation()+"StrictHostKeyChecking yes\n")
	r.Script("bin/ssh", `exec `+safetext.QuoteShell(tools.Need(r.T, "ssh"))+` -F `+bare+` "$@"`)
	r.Setenv("PATH", r.Path("bin")+":/usr/bin:/bin")
}

func TestTheSSHCommandTakesAnyNameOrOffersAList(t *testing.T) {
	r := quick(t, sandbox.Options{
		Instances: []sandbox.InstanceSpec{{Name: "api one"}, {Name: "it's $(two)"}, {Name: "api three"}},
	})
	isolateSSH(r)
	home := func(n int) string { return r.Instances()[n].Home("ubuntu") + "\n" }
	rig.Same(t, r.Proxy("ssh", "ubuntu@it's $(two)", "pwd").OK(), home(1))
	r.Proxy("ssh").Fails("no terminal")

	var screen rig.Output
	picker := r.Proxy("ssh", "ubuntu@", "pwd")
	keyboard := picker.StartOnTerminal(&screen)
	screen.Await(t, "3 of 3")
	_, _ = io.WriteString(keyboard, "APIx\x7f")
	screen.Await(t, "2 of 3")
	_, _ = io.WriteString(keyboard, "\x1b[B\r")
	rig.Same(t, picker.OK(), home(2))

	r.Deny("ssm:DescribeInstanceInformation")
	picker = r.Proxy("ssh", "ubuntu@", "pwd")
	picker.StartOnTerminal(new(rig.Output))
	picker.Fails("the list is incomplete")
}
