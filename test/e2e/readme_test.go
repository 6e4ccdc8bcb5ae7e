package e2e

import (
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestTheReadmesStepsFromAMessyHomeAcrossTheHourlyClose(t *testing.T) {
	r := quick(t, sandbox.Options{})
	home := useHome(r, "Ann O'Neil")
	r.Setenv("HOME", home)
	useProfile(r, "source_profile = base\nrole_arn = "+sandbox.RoleARN+"\n# no session name\nduration_seconds=3600")
	config := realConfigs["AWS's recipe"] + realConfigs["lookalikes"] +
		"Host *\nAddKeysToAgent yes\n" + sixKeys(r) + persistent
	rig.WriteFile(t, home+"/.ssh/config", strings.ReplaceAll(r.Localize(config)+r.Isolation(), "\n", "\r\n"))
	r.Write("known_hosts", "")

	program := home + "/.local/bin/ssm-proxy"
	r.Command("install", "-D", rig.BinDir(t)+"/ssm-proxy", program).OK()
	rig.Contains(t, r.Command(program, "setup").OK(), "overrides your own ProxyCommand")
	ssh := r.Command("ssh", r.Login, "cat")
	stdin := ssh.StartPiped()
	echoes(r, ssh, stdin, "first hour")

	for _, hour := range []string{"second hour", "third hour"} {
		r.ExpireCredentials()
		r.Sessions()[0].Bye()
		echoes(r, ssh, stdin, hour)
	}
	_ = stdin.Close()
	ssh.OK()
	if len(r.Sessions()) != 1 || len(r.Calls(sandbox.ResumeSession)) < 2 || len(r.Calls(sandbox.AssumeRole)) < 3 {
		t.Errorf("%d sessions, resumed by %+v", len(r.Sessions()), r.Calls(sandbox.ResumeSession))
	}
}
