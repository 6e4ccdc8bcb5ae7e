package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func doctor(r *rig.Rig, arguments ...string) *rig.Command {
	return r.Proxy(append([]string{"doctor", "--ssh-config", r.SSHConfig}, arguments...)...)
}

func TestDoctorOnAHealthyPath(t *testing.T) {
	r := quick(t, sandbox.Options{TLS: true, Host: awsHost})
	newFirewall(r).dropLarge.Store(true)
	r.Proxy("connect", "i-1").Run()
	report := doctor(r, r.Login).OK()
	inOrder := regexp.MustCompile(`(?s)^ok +ssh configuration.*\nok +credentials.*\nok +region.*` +
		`\nok +endpoint ssm .*\nok +target.*\nok +agent` +
		`.*\nok +permissions.*\nok +tunnel.*\nok +login.*\nok +login with ssh.*last errors.*not an instance id`)
	if !inOrder.MatchString(report) {
		t.Error(report)
	}
	rig.Contains(t, report, "through the proxy", "post-quantum one stalls", sandbox.UserARN, "SSH-2.0-OpenSSH")
	rig.Contains(t, doctor(r).OK(), "no target given")
}

// The scripts in cmd/ssm-proxy have the faults that need no sshd and no proxy.
func TestDoctorFindsEachFault(t *testing.T) {
	t.Parallel()
	type spoiler = func(*rig.Rig)
	deny := func(action string) spoiler { return func(r *rig.Rig) { r.Deny(action) } }
	setenv := func(name, value string) spoiler { return func(r *rig.Rig) { r.Setenv(name, value) } }
	edit := func(from, to string) spoiler {
		return func(r *rig.Rig) { r.Write("config", strings.ReplaceAll(rig.ReadFile(r.T, r.SSHConfig), from, to)) }
	}
	for name, test := range map[string]struct {
		options    sandbox.Options
		spoil      spoiler
		check, fix string
	}{
		"stray pub": {spoil: func(r *rig.Rig) {
			r.Write("ssm-proxy/id.pub", rig.ReadFile(r.T, ownKey(r, "other", "ed25519")+".pub"))
		}, check: "ssh configuration", fix: "Delete that .pub"},
		"dead proxy": {
			options: sandbox.Options{TLS: true, Host: awsHost}, spoil: setenv("HTTPS_PROXY", refusingPort(t)),
			check: "endpoint ssm ", fix: "HTTPS_PROXY",
		},
		"stalled hello": {options: sandbox.Options{TLS: true, Host: awsHost}, spoil: func(r *rig.Rig) {
			newFirewall(r).dropLarge.Store(true)
			r.Setenv("SSM_PROXY_POST_QUANTUM", "on")
		}, check: "endpoint ssm ", fix: "--post-quantum auto"},
		"resume":    {spoil: deny("ssm:ResumeSession"), check: "permissions", fix: "ssm:ResumeSession"},
		"terminate": {spoil: deny("ssm:TerminateSession"), check: "permissions", fix: "ssm:TerminateSession"},
		"push": {
			spoil: deny("ec2-instance-connect:SendSSHPublicKey"), check: "permissions", fix: "SendSSHPublicKey",
		},
		"no sshd": {spoil: edit("Compression yes", "Port 2222"), check: "tunnel", fix: "listens"},
		"no package": {
			options: sandbox.Options{Instances: []sandbox.InstanceSpec{{NoInstanceConnect: true}}},
			check:   "login", fix: "ec2-instance-connect package",
		},
		"host key": {spoil: func(r *rig.Rig) {
			doctor(r, r.Login).OK()
			_ = r.Instance.ReplaceHostKeys()
		}, check: "login", fix: "known-hosts forget"},
	} {
		t.Run(name, func(t *testing.T) {
			r := quick(t, test.options)
			if test.spoil != nil {
				test.spoil(r)
			}
			result := doctor(r, r.Login).Run()
			_, failure, _ := strings.Cut(result.Stdout, "FAIL  ")
			_, fix, _ := strings.Cut(result.Stdout, "\nFix: ")
			if result.Code != 1 || !strings.HasPrefix(failure, test.check) || !strings.Contains(fix, test.fix) {
				t.Errorf("exit code %d\n%s%s", result.Code, result.Stdout, result.Stderr)
			}
		})
	}
}

func TestDoctorExaminesWhatWasTyped(t *testing.T) {
	r := twoAccounts(t)
	setUp(r, "Host box\nHostName bastion.prod.ssm\nUser ubuntu\n")
	setUpAgain(r, "--suffix", "prod", "--profile", "work")
	report := doctor(r, "box").With("AWS_PROFILE=base").OK()
	rig.Contains(t, report, r.Instances()[1].ID(), `ssh logs in to box as "ubuntu"`, "box stands for bastion",
		"profile work, from ssh's alias box; region us-east-1, from ", `"ubuntu", as stated by ssh's alias box`)
	rig.Lacks(t, report, "warn")

	r.Write("config", rig.ReadFile(t, r.SSHConfig)+"Host late\nHostName bastion.ssm\n")
	for host, fix := range map[string]string{"bastion": "bastion.ssm", "late": "setup --refresh"} {
		result := doctor(r, "ec2-user@"+host).Run()
		rig.Contains(t, result.Stdout, "FAIL  ssh configuration", fix, r.Instance.ID())
	}
	setUpAgain(r, "--refresh")
	doctor(r, "ec2-user@late").OK()
}

func TestTheFirstReleasesFileWorksUntilRefreshed(t *testing.T) {
	r := quick(t, sandbox.Options{})
	released := strings.ReplaceAll(rig.ReadFile(t, "testdata/released_setup"), "/usr/bin/", rig.BinDir(t)+"/")
	r.Write("config", "Include "+r.Write("ssm-proxy/config", r.Localize(released))+"\n"+r.Isolation())
	plainSSH(r, r.Login, "true").OK()
	rig.Contains(t, doctor(r, r.Login).OK(), "out of date", "setup --refresh")

	setUpAgain(r, "--refresh")
	rig.Contains(t, plainSSH(r, "-TG", r.Login).OK(), "controlpersist no", "--reason=kept")
	rig.Lacks(t, doctor(r, r.Login).OK(), "warn")
}

// agentWith starts an ssh agent that holds some of the rig's keys.
func agentWith(r *rig.Rig, keys string) {
	r.Command("ssh-agent", "-D", "-a", r.Path("agent")).Start()
	_ = awaitDial(r.T.(*testing.T), "unix", r.Path("agent"))
	r.Setenv("SSH_AUTH_SOCK", r.Path("agent"))
	r.Command("sh", "-c", "ssh-add -q "+keys).OK()
}

func TestALoginGetsItsTurnBehindTheAgentsKeys(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{SSHDConfig: []string{"MaxAuthTries 2"}}}})
	keys := "Host *\nAddKeysToAgent yes\nIdentityAgent " + r.Path("agent") + "\n" + sixKeys(r)
	agentWith(r, "key?")
	setUp(r, keys)
	plainSSH(r, r.Login, "true").OK()
	rig.Same(t, r.Command("sh", "-c", "ssh-add -l | wc -l").OK(), "6\n")
}

// Instance Connect takes no ECDSA key, so none of these can stand in for ours.
func TestDoctorNamesSixKeysInTheAgent(t *testing.T) {
	r := quick(t, sandbox.Options{})
	agent, keys := "IdentityAgent "+r.Path("agent")+"\n", ""
	for n := range 6 {
		path := r.Path(fmt.Sprint("key", n))
		r.Command("ssh-keygen", "-q", "-N", "", "-t", "ecdsa", "-f", path).OK()
		keys += "IdentityFile " + path + "\n"
	}
	agentWith(r, "key?")

	setUp(r, "Host *\n"+agent+keys)
	rig.Contains(t, doctor(r).OK(), "6 keys before ours")
	rig.Contains(t, doctor(r, r.Login).Run().Stdout, "FAIL  login with ssh", "Host * !i-* !mi-* !*.ssm")

	setUp(r, "Host * !i-* !mi-* !*.ssm\n"+keys+"Host *\n"+agent)
	plainSSH(r, r.Login, "true").OK()
}
