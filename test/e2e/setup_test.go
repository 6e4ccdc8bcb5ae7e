package e2e

import (
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestSetupMakesPlainSSHWorkWithABarePATH(t *testing.T) {
	r := quick(t, sandbox.Options{
		Instances: []sandbox.InstanceSpec{{Name: "Web-01"}, {Name: "Web-01", Account: "210987654321", Region: "eu-west-1"}},
	})
	useProfile(r, "source_profile = base\nrole_arn = arn:aws:iam::210987654321:role/admin")
	r.Setenv("AWS_PROFILE", "base")
	program := r.Path(`my "100%" tools/it's/ssm-proxy`)
	r.Command("install", "-D", rig.BinDir(t)+"/ssm-proxy", program).OK()
	r.Write("config", r.Isolation())
	r.Write("known_hosts", "")
	setup := func(arguments ...string) string {
		return r.Command(program, append([]string{"setup", "--ssh-config", r.SSHConfig}, arguments...)...).OK()
	}

	rig.Contains(t, setup("--print"), "ProxyCommand")
	rig.Same(t, rig.ReadFile(t, r.SSHConfig), r.Isolation())
	rig.Contains(t, setup(), "With --reuse")
	rig.Lacks(t, setup("--reuse"), "reuse")
	setup("--suffix", "prod", "--profile", "work", "--region", "eu-west-1", "--reuse")
	rig.Contains(t, setup("--reuse"), "nothing changed")
	rig.Contains(t, setup("--refresh"), "nothing changed")

	path := r.Getenv("PATH")
	r.Setenv("PATH", "/nowhere")
	r.Setenv("SSM_PROXY_IDENTITY", r.Path("overruled"))
	for i, host := range []string{"web-01.ssm", "web-01.prod.ssm"} {
		if got := reached(r, host); got != r.Instances()[i].ID() {
			t.Errorf("%s reached %s", host, got)
		}
	}
	r.Setenv("PATH", path)
	r.Setenv("SSM_PROXY_IDENTITY", "")
	rig.Contains(t, r.Proxy("doctor", "--ssh-config", r.SSHConfig, "ec2-user@web-01.prod.ssm").OK(),
		"profile work", r.Instances()[1].ID())
	for host, master := range map[string]string{
		"web-01.ssm": "auto", "web-01.prod.ssm": "auto", r.Instance.ID(): "auto", "example.test": "false",
	} {
		rig.Contains(t, r.SSH("-TG", host).OK(), "controlmaster "+master)
	}

	setup("--undo", "--suffix", "prod")
	rig.Lacks(t, rig.ReadFile(t, r.Path("ssm-proxy/config")), "prod")
	setup("--undo")
	rig.Same(t, rig.ReadFile(t, r.SSHConfig), r.Isolation())
}
