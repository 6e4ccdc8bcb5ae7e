package e2e

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

// taggedFor is an instance whose tag names one of its users.
func taggedFor(name, osUser string) sandbox.InstanceSpec {
	return sandbox.InstanceSpec{
		Name:  name,
		Tags:  map[string]string{"ssm-proxy:user": osUser},
		Users: []string{sandbox.DefaultUser, osUser},
	}
}

// setUpWith runs setup on a configuration of the user's own.
func setUpWith(r *rig.Rig, config string, flags ...string) {
	r.T.Helper()
	r.Write("config", config+r.Isolation())
	r.UseQuickClient().Proxy(append([]string{"setup", "--ssh-config", r.SSHConfig}, flags...)...).OK()
}

// whoAmI prints the name of the home folder, since all of the sandbox's users are one to the system.
const whoAmI = `printf %s "${HOME##*/}"`

func localUser(t *testing.T) string {
	current, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	return current.Username
}

// userIn returns the user among the settings that ssh -G printed.
func userIn(settings string) string {
	for line := range strings.Lines(settings) {
		if name, ok := strings.CutPrefix(line, "user "); ok {
			return strings.TrimSuffix(name, "\n")
		}
	}
	return ""
}

func userLookups(r *rig.Rig) int {
	return len(r.Calls(sandbox.DescribeInstances, sandbox.DescribeInstanceInformation))
}

func TestPlainSSHLogsInAsTheMachinesUser(t *testing.T) {
	node := taggedFor("rack", "ops")
	node.ID = "mi-0123456789abcdef0"
	abroad := taggedFor("web", "release")
	abroad.Region = "eu-west-1"
	r := quick(t, sandbox.Options{EmptyPages: sandbox.NeverEmpty, Instances: []sandbox.InstanceSpec{
		taggedFor("web", "deploy"), {Name: "Ubu", System: sandbox.Ubuntu}, abroad, node,
		{Name: "win", Platform: sandbox.Windows},
		{Name: "off", System: sandbox.Debian, State: sandbox.Stopped, Unmanaged: true},
	}})
	setUpWith(r, "Host short\n  HostName ubu.ssm\n")
	r.Proxy("setup", "--ssh-config", r.SSHConfig, "--suffix", "prod", "--region", "eu-west-1").OK()

	rig.Same(t, r.SSH(r.Instance.ID(), whoAmI).OK(), "deploy")
	if count := userLookups(r); count != 1 {
		t.Errorf("a tagged instance took %d lookups", count)
	}
	for host, want := range map[string]string{
		"web.ssm": "deploy", "web.prod.ssm": "release", r.Instances()[1].ID(): "ubuntu", "short": "ubuntu",
	} {
		rig.Same(t, r.SSH(host, whoAmI).OK(), want)
	}
	elsewhere := r.SSH(r.Instances()[2].ID(), whoAmI).Run()
	rig.Same(t, elsewhere.Stdout, "release")
	if strings.Count(elsewhere.Stderr, "found") != 1 {
		t.Errorf("ssh said %q", elsewhere.Stderr)
	}
	for host, want := range map[string]string{
		"UBU.ssm": "ubuntu", node.ID: "ops", "win.ssm": "Administrator", "off.ssm": "admin",
	} {
		for _, ssh := range []string{"ssh", "ssh-recent"} {
			rig.Same(t, userIn(r.OpenSSH(ssh, "-TG", host).OK()), want)
		}
	}
	r.OpenSSH("scp", r.Write("sent", "data"), "web.ssm:stored").OK()
	rig.Same(t, rig.ReadFile(t, filepath.Join(r.Instance.Home("deploy"), "stored")), "data")
	rig.Contains(t, r.Proxy("doctor", "--ssh-config", r.SSHConfig, "web.ssm").OK(), `ssh logs in to web.ssm as "deploy"`)

	r.Proxy("setup", "--ssh-config", r.SSHConfig, "--undo").OK()
	if rig.Exists(r.Path("ssm-proxy/users")) {
		t.Error("the users' files were left")
	}
}

func TestAStatedUserWinsAndCostsNoLookup(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{taggedFor("web", "deploy")}})
	id := r.Instance.ID()
	for _, name := range []string{sandbox.DefaultUser, localUser(t)} {
		setUpWith(r, "")
		set := rig.ReadFile(t, r.SSHConfig)
		wins := func(arguments ...string) {
			t.Helper()
			for _, ssh := range []string{"ssh", "ssh-recent"} {
				rig.Same(t, userIn(r.OpenSSH(ssh, append([]string{"-TG"}, arguments...)...).OK()), name)
			}
		}
		wins(name + "@" + id)
		wins("-l", name, id)
		wins(id, "-oUser="+name)
		wins("ssh://" + name + "@" + id)
		for _, config := range []string{
			"User " + name + "\n" + set,
			set + "Host i-*\n  User " + name + "\n",
			set + "Match final host i-*\n  User " + name + "\n",
		} {
			r.Write("config", config)
			wins(id)
			rig.Same(t, userIn(r.Proxy("ssh", "-F", r.SSHConfig, "-TG", id).OK()), name)
		}
	}
	setUpWith(r, "Match final host nothing\n")
	rig.Same(t, r.SSH(r.Login, whoAmI).OK(), sandbox.DefaultUser)
	if count := userLookups(r); count != 0 {
		t.Errorf("stated users took %d lookups", count)
	}
	rig.Same(t, r.SSH(id, whoAmI).OK(), "deploy")
}

func TestOtherHostsRunNothingOfOurs(t *testing.T) {
	r := quick(t, sandbox.Options{})
	program := r.Path(`my "100%" #1\ it's/ssm-proxy`)
	r.Command("install", "-D", rig.BinDir(t)+"/ssm-proxy", program).OK()
	r.Write("config", "")
	before := r.SSH("-vTG", "i-am.example").Run().Stdout
	r.Command(program, "setup", "--ssh-config", r.SSHConfig, "--reason", `"it's" 100% #1`).OK()
	for _, ssh := range []string{"ssh", "ssh-recent"} {
		rig.Same(t, userIn(r.OpenSSH(ssh, "-TG", r.Instance.ID()).OK()), "ec2-user")
	}

	other := r.SSH("-vTG", "i-am.example").Run()
	rig.Same(t, other.Stdout, before)
	rig.Lacks(t, other.Stderr, "Executing command")
	rig.Contains(t, r.SSH("-vTG", r.Instance.ID()).Run().Stderr, "Executing command")
	rig.Same(t, userIn(r.SSH("-TG", "-o", "ProxyCommand=false", r.Instance.ID()).OK()), localUser(t))
}

func TestLoginsAtOnceEachGetTheirOwnUser(t *testing.T) {
	regions := []string{"us-east-1", "eu-west-1", "eu-north-1"}
	var fleet []sandbox.InstanceSpec
	for _, region := range regions {
		spec := taggedFor("web", "of-"+region)
		spec.Region = region
		fleet = append(fleet, spec)
	}
	r := quick(t, sandbox.Options{Instances: fleet})
	setUpWith(r, "")
	atOnce(9, func(i int) {
		region := regions[i%len(regions)]
		rig.Same(t, userIn(r.SSH("-TG", "web.ssm").With("AWS_REGION="+region).Run().Stdout), "of-"+region)
	})
}

func TestAnyMachineIsEnteredAsItsOwnUser(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		taggedFor("web", "deploy"), taggedFor("web", "other"), taggedFor("web", "deploy"),
	}})
	setUpWith(r, "")
	r.Inject(sandbox.StartSession, sandbox.Fault{Code: "TargetNotConnected", Times: 1})
	rig.Same(t, r.SSH("any.web.ssm", whoAmI).OK(), "deploy")
	rig.Same(t, r.Sessions()[0].Target(), r.Instances()[2].ID())
}

func TestNoLoginAsAnotherUserIsSilent(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		taggedFor("web", "deploy"),
		{Name: "bad", Tags: map[string]string{"ssm-proxy:user": "x\n  ProxyCommand $(false)"}},
		{Name: "odd", System: sandbox.System{Platform: sandbox.Linux, Name: "Gentoo", Details: "Linux/UNIX"}},
	}})
	setUpWith(r, "")
	refused := func(host, want string) {
		t.Helper()
		result := r.SSH(host, "true").Run()
		if result.Code == 0 || strings.Count(result.Stderr, want) != 1 || len(r.Sessions()) > 0 {
			t.Errorf("%s: %d sessions and %+v", host, len(r.Sessions()), result)
		}
	}
	refused("bad.ssm", "is not a user's name")
	refused("none.ssm", "no instance matches")
	if err := os.RemoveAll(r.Path("ssm-proxy/users")); err != nil {
		t.Fatal(err)
	}
	r.Write("ssm-proxy/users", "a file in the folder's place")
	refused("web.ssm", "Write deploy@web.ssm")
	if err := os.Remove(r.Path("ssm-proxy/users")); err != nil {
		t.Fatal(err)
	}
	aliases := rig.ReadFile(t, r.Path("ssm-proxy/aliases"))
	r.Write("ssm-proxy/aliases", strings.Replace(aliases, "Include", "#Include", 1))
	refused("web.ssm", "did not take the user deploy")
	r.Write("ssm-proxy/aliases", aliases)
	r.Proxy("cp", "bad:a", r.Path("a")).Fails("is not a user's name")
	r.Proxy("cp", "odd:a", r.Path("a")).Fails(`"Gentoo", implies no user`, "ssm-proxy:user")

	refused("odd.ssm", `"Gentoo", implies no user`)
	r.Deny("ec2:DescribeInstances")
	refused(r.Instance.ID(), "access denied to ec2:DescribeInstances")
	rig.Same(t, userIn(r.SSH("-TG", r.Instance.ID()).OK()), localUser(t))
}

func TestTheLookupAndTheLoginShareOneCredentialPrompt(t *testing.T) {
	r := quick(t, sandbox.Options{})
	setUpWith(r, "")
	useProfile(r, "credential_process = "+r.Script("vault", fmt.Sprintf(`echo asked >>%s
echo '{"Version":1,"AccessKeyId":"%s","SecretAccessKey":"%s","Expiration":"2999-01-01T00:00:00Z"}'`,
		r.Path("asked"), sandbox.AccessKeyID, sandbox.SecretAccessKey)))
	rig.Same(t, r.SSH(r.Instance.ID(), whoAmI).OK(), sandbox.DefaultUser)
	rig.Same(t, rig.ReadFile(t, r.Path("asked")), "asked\n")
}

func TestCommandsTakeTheMachinesUserAndSuggestIt(t *testing.T) {
	r := quick(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "web", System: sandbox.Debian}, {Name: "spare", System: sandbox.Debian},
	}})
	bare := r.Write("bare", r.Isolation())
	rig.Same(t, r.Proxy("ssh", "-F", bare, "web", whoAmI).OK(), "admin")
	r.Proxy("cp", r.Write("sent", "data"), "web:stored").OK()
	rig.Same(t, rig.ReadFile(t, filepath.Join(r.Instance.Home("admin"), "stored")), "data")
	rig.Contains(t, r.Proxy("doctor", "--ssh-config", r.SSHConfig, "web.ssm").OK(), `its user is "admin", but plain ssh`)

	const suggestion = "is probably admin"
	r.Proxy("cp", r.Path("sent"), "ubuntu@web:").Fails(suggestion)
	rig.Contains(t, r.Proxy("doctor", "--ssh-config", r.SSHConfig, "ubuntu@web.ssm").Run().Stdout, suggestion)
}

func TestATagChoosesTheKeysWayForAutoAlone(t *testing.T) {
	var fleet []sandbox.InstanceSpec
	for _, way := range []string{"run-command", "none", "by-post"} {
		fleet = append(fleet, sandbox.InstanceSpec{Name: way, Tags: map[string]string{"ssm-proxy:key-delivery": way}})
	}
	r := quick(t, sandbox.Options{Instances: fleet})
	sent := r.Write("sent", "data")
	ways := func() string {
		return fmt.Sprint(len(r.Calls(sandbox.SendSSHPublicKey)), len(r.Calls(sandbox.SendCommand)))
	}
	r.Proxy("cp", sent, r.Login+":").OK()
	rig.Same(t, ways(), "1 0")
	r.Setenv("SSM_PROXY_KEY_DELIVERY", "auto")
	r.SSH(r.Login, "true").OK()
	r.Proxy("cp", sent, "none:").Fails("is none")
	r.Proxy("cp", sent, "by-post:").Fails(`"by-post", which is no way`)
	rig.Same(t, ways(), "1 1")
}
