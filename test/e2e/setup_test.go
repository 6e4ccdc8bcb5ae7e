package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestSetupMakesPlainSSHWorkWithABarePATH(t *testing.T) {
	r := parallel(t, sandbox.Options{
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
	rig.Contains(t, setup("--reuse"), "*.ssm are not reused")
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
		"web-01.ssm": "false", "web-01.prod.ssm": "auto", r.Instance.ID(): "auto", "example.test": "false",
	} {
		rig.Contains(t, r.SSH("-TG", host).OK(), "controlmaster "+master)
	}

	setup("--undo", "--suffix", "prod")
	rig.Lacks(t, rig.ReadFile(t, r.Path("ssm-proxy/config")), "prod")
	setup("--undo")
	rig.Same(t, rig.ReadFile(t, r.SSHConfig), r.Isolation())
}

func TestSetupKeepsAConfigIntact(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	for name, content := range map[string]string{
		"crlf":    "Host a\r\n  User b\r\n",
		"unended": "Host a\n  User b",
		"accents": "# é\nUser b\n",
		"linked":  "User b\n",
		"absent":  "",
	} {
		config := r.Path(name + "/config")
		switch name {
		case "linked":
			r.Write("linked/real", content)
			if err := os.Symlink("real", config); err != nil {
				t.Fatal(err)
			}
		case "absent":
		default:
			r.Write(name+"/config", content)
		}
		r.Proxy("setup", "--ssh-config", config).OK()
		once := rig.ReadFile(t, config)
		r.Proxy("setup", "--ssh-config", config).OK()
		rig.Same(t, rig.ReadFile(t, config), once)

		rig.Contains(t, once, content)
		if name == "crlf" && strings.Count(once, "\r\n") != strings.Count(once, "\n") {
			t.Errorf("%s became %q", name, once)
		}
		r.Proxy("setup", "--undo", "--ssh-config", config).OK()
		if name == "absent" {
			if rig.Exists(config) {
				t.Error("a file was left")
			}
			continue
		}
		rig.Same(t, rig.ReadFile(t, config), content)
		rig.Same(t, rig.ReadFile(t, config+".ssm-proxy-backup"), content)
	}
	if target, _ := os.Readlink(r.Path("linked/config")); target != "real" {
		t.Error("the link was replaced")
	}
	r.Proxy("setup", "--ssh-config", r.Write("wide/config", "\xff\xfeH\x00")).Fails("UTF-16")
	r.Proxy("setup", "--ssh-config", r.Path("x/config"), "--reason", "a\nHost *").Fails("control character")
	r.Proxy("setup", "--ssh-config", r.Path("x/config"), "--suffix", "*").Fails("cannot be a suffix")
}
