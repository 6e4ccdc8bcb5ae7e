package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	sshconfig "github.com/kevinburke/ssh_config"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// twoAccounts has a bastion in each of the profiles base and work.
func twoAccounts(t *testing.T) *rig.Rig {
	r := parallel(t, sandbox.Options{Instances: []sandbox.InstanceSpec{
		{Name: "bastion"}, {Name: "bastion", Account: "210987654321"},
	}}).UseQuickClient()
	useProfile(r, "source_profile = base\nrole_arn = arn:aws:iam::210987654321:role/admin")
	r.Setenv("AWS_PROFILE", "base")
	r.Write("known_hosts", "")
	return r
}

// setUp gives the user a configuration, and runs setup on it.
func setUp(r *rig.Rig, config string, arguments ...string) string {
	r.T.Helper()
	r.Write("config", r.Localize(config)+r.Isolation())
	return setUpAgain(r, arguments...)
}

func setUpAgain(r *rig.Rig, arguments ...string) string {
	r.T.Helper()
	return r.Proxy(append([]string{"setup", "--ssh-config", r.SSHConfig}, arguments...)...).OK()
}

// plainSSH is ssh with nothing but the user's configuration.
func plainSSH(r *rig.Rig, arguments ...string) *rig.Command {
	return r.Command("ssh", append([]string{"-F", r.SSHConfig}, arguments...)...)
}

// arrives checks where a login ends up, by the home folder that it finds.
func arrives(r *rig.Rig, profile, host string, instance *sandbox.Instance) {
	r.T.Helper()
	home := plainSSH(r, "ec2-user@"+host, "pwd").With("AWS_PROFILE=" + profile).OK()
	rig.Same(r.T, home, instance.Home("ec2-user")+"\n")
}

func sixKeys(r *rig.Rig) (config string) {
	for n := range 6 {
		name := fmt.Sprint("key", n)
		r.Key(name)
		config += "IdentityFile " + r.Path(name) + "\n"
	}
	return config
}

const aliasBlock = "Host box\n  HostName bastion.ssm\n"

// realConfigs each define the alias box for bastion.ssm.
var realConfigs = map[string]string{
	"bare":         aliasBlock,
	"reuse first":  "Host *\n" + persistent + aliasBlock,
	"reuse last":   aliasBlock + "Host *\n" + persistent,
	"no Host line": "User me\nServerAliveInterval 5\n" + persistent + aliasBlock,
	"macOS": "IgnoreUnknown UseKeychain,Foo\n" +
		"Host *\n  UseKeychain yes\n  Foo 1\n  AddKeysToAgent yes\n" + aliasBlock,
	"a jump for all":  aliasBlock + "Host * !gate\n  ProxyJump gate\n",
	"AWS's recipe":    "host i-* mi-*\n  ProxyCommand sh -c \"aws ssm start-session --target %h\"\n" + aliasBlock,
	"lookalikes":      "Host mi-router i-mac i-frontend\n  HostName 192.0.2.1\n  User admin\n" + aliasBlock,
	"included":        "Include ~/.ssh/conf.d/*\nHost *\n" + persistent,
	"CRLF and equals": "Host=box\r\n\tHostname = \"bastion.ssm\"\r\nHost *\r\n" + persistent,
	"wildcard alias":  "Host bolt\n  HostName 192.0.2.2\nHost bo*\n  HostName bastion.ssm\nHost *\n" + persistent,
	"wildcard proxy":  "Host bolt\n  ProxyJump gate\nHost bo*\n  HostName bastion.ssm\nHost *\n  AddKeysToAgent yes\n",
	"second names":    "Host git\n  HostName git.example.test\nHost *.example.test\n  User twice\n" + aliasBlock,
	"its own proxy":   "Host old\n  HostName i-0123456789abcdef0\n  ProxyCommand aws ssm %h\n" + aliasBlock,
	// Its system file has ssh read everything again, and match each Host line against the HostName.
	"Fedora": "Host old\n  HostName i-0123456789abcdef0\n  ProxyCommand aws ssm %h\n" + aliasBlock +
		"Match final all\n  ForwardX11Trusted yes\n",
	"ends in a Match": aliasBlock + "Match user root host git\n  Port 2222\n",
}

func TestSetupRoutesOurHostsAndNoOthers(t *testing.T) {
	t.Parallel()
	for name, config := range realConfigs {
		t.Run(name, func(t *testing.T) {
			r := twoAccounts(t)
			r.Write("conf.d/work", aliasBlock)
			r.Write("config", r.Localize(config)+r.Isolation())
			before := map[string]string{}
			const others = "git gate old bolt mi-router i-mac i-frontend i-need-a-long-name1 ssm 10.0.0.1"
			for _, host := range strings.Fields(others) {
				before[host] = plainSSH(r, "-TG", host).OK()
			}
			setUpAgain(r)
			for host, settings := range before {
				rig.Same(t, host+plainSSH(r, "-TG", host).OK(), host+settings)
			}

			for _, host := range []string{"bastion.ssm", "box"} {
				arrives(r, "base", host, r.Instances()[0])
				arrives(r, "work", host, r.Instances()[1])
				rig.Contains(t, plainSSH(r, "-TG", host).OK(), "addkeystoagent false")
			}
			for _, host := range []string{
				"i-0123abcd", r.Instance.ID(), r.Instance.ID() + ".eu-west-1", "mi-0123456789abcdef0",
			} {
				rig.Contains(t, plainSSH(r, "-TG", host).OK(), "ssm-proxy' connect")
			}
		})
	}
}

func TestAnAliasLogsInPastSixKeysAndWithItsSuffix(t *testing.T) {
	r := twoAccounts(t)
	config := "Host *\n" + sixKeys(r) + "Host box\nHostName bastion.prod.ssm\nHost one\nHostName " + r.Instance.ID() + "\n"
	setUp(r, config)
	setUpAgain(r, "--suffix", "prod", "--profile", "work")
	arrives(r, "base", "box", r.Instances()[1])
	arrives(r, "base", "one", r.Instances()[0])
}

func TestAnAliasChangedAfterSetupIsNotSilent(t *testing.T) {
	r := twoAccounts(t)
	edit := func(from, to string) { r.Write("config", strings.Replace(rig.ReadFile(t, r.SSHConfig), from, to, 1)) }
	setUp(r, "# here\nHost *\nControlPath ~/.ssh/ssm-%C\n")
	edit("# here\n", aliasBlock)
	rig.Contains(t, plainSSH(r, "ec2-user@box", "true").Run().Stderr, "any other AWS profile", "setup --refresh")
	setUpAgain(r, "--refresh")
	arrives(r, "base", "box", r.Instance)

	setUp(r, "Host box\nHostName bastion.prod.ssm\nHost *\nProxyJump gate\n", "--suffix", "prod", "--profile", "work")
	edit("bastion.prod.ssm", "bastion.ssm")
	rig.Contains(t, plainSSH(r, "ec2-user@box", "true").Run().Stderr, "was set up for *.prod.ssm")
}

func TestAnyReasonSurvivesSetup(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	for n, reason := range []string{`a\`, `it's "x" \' # 100% $HOME`, `\\"`} {
		setUp(r, "", "--reason", reason)
		plainSSH(r, r.Login, "true").OK()
		rig.Same(t, r.Calls(sandbox.StartSession)[n].Reason, reason)
	}
}

func TestSetupKeepsNothingThatSSHRejects(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	setUp(r, "")
	before := rig.ReadFile(t, r.Path("ssm-proxy/config"))
	// This ssh claims a version that has an option which it does not know.
	r.Script("bin/ssh", fmt.Sprintf(`for word; do
		[ -f "${word%%config}routes" ] && sed -i s/Compression/Unheard/ "${word%%config}routes"
		done; exec '%s' "$@"`, tools.Need(t, "ssh")))
	r.Setenv("PATH", r.Path("bin")+":"+r.Getenv("PATH"))
	r.Proxy("setup", "--ssh-config", r.SSHConfig, "--wait", "1m").Fails("was not written", "unheard")
	rig.Same(t, rig.ReadFile(t, r.Path("ssm-proxy/config")), before)
}

// An ssh older than 8.5 is played by this one. It is given an option that it does not know,
// and a # after a pattern is made a pattern too, as OpenSSH 8.4 takes it.
func TestAnOlderSSHReadsTheSameFiles(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	older := strings.NewReplacer("KnownHostsCommand", "FutureCommand", " # ", ` "#" `)
	age := func(name string) { r.Write(name, older.Replace(rig.ReadFile(t, r.Path(name)))) }
	age("config")
	plainSSH(r, "-TG", "other").OK()
	setUp(r, realConfigs["macOS"])
	age("ssm-proxy/config")
	age("ssm-proxy/aliases")
	plainSSH(r, "-TG", "other").OK()
}

func TestOtherProgramsStillReadTheConfiguration(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	setUp(r, aliasBlock+"Host forge\n  Port 2222\n")
	plainSSH(r, r.Instance.ID(), "true").OK() // It leaves a file for its user, which is included too.
	config, err := sshconfig.Decode(strings.NewReader(rig.ReadFile(t, r.SSHConfig)))
	if err != nil {
		t.Fatal(err)
	}
	for option, want := range map[string]string{"Port": "2222", "ProxyCommand": "", "User": "", "IdentityFile": ""} {
		got, _ := config.Get("forge", option)
		rig.Same(t, option+" "+got, option+" "+want)
	}
}

func TestARefreshForgetsWhereTheProgramWas(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	r.Write("config", r.Isolation())
	old := r.Path("old/ssm-proxy")
	r.Command("install", "-D", rig.BinDir(t)+"/ssm-proxy", old).OK()
	r.Command(old, "setup", "--ssh-config", r.SSHConfig).OK()
	plainSSH(r, r.Instance.ID(), "true").OK()
	setUpAgain(r, "--refresh")
	rig.Same(t, r.Command("grep", "-rl", old, r.Path("ssm-proxy"), r.SSHConfig).Run(), rig.Result{Code: 1})
}

func TestSetupsAtOnceKeepEveryBlock(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	const runs = 12
	r.Write("config", r.Isolation())
	atOnce(runs, func(i int) { setUpAgain(r, "--suffix", fmt.Sprint("s", i)) })
	for i := range runs {
		rig.Contains(t, plainSSH(r, "-TG", fmt.Sprintf("a.s%d.ssm", i)).OK(), fmt.Sprintf("--suffix=s%d ", i))
	}
}

func TestSetupAsRootKeepsTheOwner(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	config := r.Write("theirs/config", "User them\n")
	// Anyone else can at least give a file another of their groups.
	uid, gid := os.Getuid(), os.Getgid()
	groups, _ := os.Getgroups()
	if uid == 0 {
		uid, gid = 4242, 4242
	} else if len(groups) > 0 {
		gid = groups[len(groups)-1]
	}
	err := os.Chown(config, uid, gid)
	if errors.Is(err, syscall.EINVAL) {
		tools.Lack(t, "this user namespace has no other owner to give a file to")
	}
	must(t, err)
	r.Proxy("setup", "--ssh-config", config).OK()
	for _, name := range []string{
		"config", "config.ssm-proxy-backup", "ssm-proxy", "ssm-proxy/config", "ssm-proxy/aliases",
	} {
		var info syscall.Stat_t
		if err := syscall.Stat(r.Path("theirs/"+name), &info); err != nil || int(info.Uid) != uid || int(info.Gid) != gid {
			t.Errorf("%s belongs to %d:%d: %v", name, info.Uid, info.Gid, err)
		}
	}
}

// useHome gives ssh a password database in which the user's home is a folder of the rig.
func useHome(r *rig.Rig, name string) (home string) {
	home = r.Path(name)
	if err := os.Symlink(tools.Need(r.T, "libnss_wrapper.so"), r.Path("nss.so")); err != nil {
		r.T.Fatal(err)
	}
	r.Setenv("LD_PRELOAD", r.Path("nss.so"))
	account := fmt.Sprintf("me:*:%d:%d::%s:/bin/sh\n", os.Getuid(), os.Getgid(), home)
	r.Setenv("NSS_WRAPPER_PASSWD", r.Write("passwd", account))
	r.Setenv("NSS_WRAPPER_GROUP", r.Write("group", fmt.Sprintf("me:x:%d:\n", os.Getgid())))
	r.Setenv("SSM_PROXY_IDENTITY", "")
	r.Write(name+"/.ssh/config", r.Isolation())
	// Nothing may go on if ssh would use the real home.
	settings := r.Command("ssh", "-F", "/dev/null", "-TG", "-o", "ControlPath=%d", "host").OK()
	if !strings.Contains(settings, "controlpath "+home+"\n") {
		r.T.Fatal("ssh does not take its home from nss_wrapper")
	}
	return home
}

func TestSetupInALongHomeThatIsNotHOME(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	home := useHome(r, "a-home-whose-path-is-too-long-for-a-socket")
	r.Command("ssh", "-TG", "host").OK()

	r.Setenv("HOME", home)
	r.Proxy("setup").OK()
	rig.Contains(t, rig.ReadFile(t, home+"/.ssh/config"), "Include ssm-proxy/config")
	rig.Same(t, r.Command("ssh", r.Instance.ID(), whoAmI).OK(), sandbox.DefaultUser)

	r.Setenv("HOME", r.Path("elsewhere"))
	rig.Contains(t, r.Proxy("setup", "--reuse").OK(), "too long a path")
	rig.Same(t, r.Command("ssh", r.Instance.ID(), whoAmI).OK(), sandbox.DefaultUser)
	r.Proxy("setup", "--undo").OK()
	rig.Same(t, rig.ReadFile(t, home+"/.ssh/config"), r.Isolation())
}

func TestASuffixMeansOneMachineInEveryCommand(t *testing.T) {
	r := twoAccounts(t)
	home, staging := r.Instances()[0], r.Instances()[1]
	setUp(r, "", "--suffix", "staging", "--profile", "work")
	const host = "ec2-user@bastion.staging.ssm"
	file := r.Write("f", "data")

	r.Proxy("cp", file, host+":by-name").With("SSM_PROXY_PROFILE=base").Fails("SSM_PROXY_PROFILE=base contradicts")
	r.Proxy("cp", file, host+":by-name").With("AWS_PROFILE=base").OK()
	r.Proxy("cp", "--suffix", "staging", file, host+":by-flag").OK()
	for _, name := range []string{"/by-name", "/by-flag"} {
		if !rig.Exists(staging.Home("ec2-user")+name) || rig.Exists(home.Home("ec2-user")+name) {
			t.Errorf("%s is on the wrong machine", name)
		}
	}
	rig.Contains(t, r.Proxy("list", "--suffix", "staging").OK(), staging.ID())
	rig.Contains(t, r.Proxy("inventory", "--suffix", "staging").OK(), staging.ID())
	rig.Contains(t, r.Proxy("known-hosts", "forget", "bastion.staging.ssm").OK(), staging.ID())
	r.Proxy("forward", "--profile", "base", "bastion.staging.ssm", "-L", "0:80").Fails("--profile=base contradicts")
	r.Proxy("cp", "--suffix", "prod", file, host+":").Fails("--suffix=prod contradicts")

	other := []string{"setup", "--ssh-config", r.Path("other/config"), "--suffix", "staging"}
	r.Proxy(append(other, "--profile", "base")...).OK()
	r.Proxy("cp", file, host+":").Fails("set up in two ways")
	r.Proxy(append(other, "--undo")...).OK()

	isolateSSH(r)
	rig.Same(t, r.Proxy("ssh", host, "pwd").OK(), staging.Home("ec2-user")+"\n")
}

// A static program cannot look up a user from LDAP, so it could put the key where ssh does not look.
func TestTheSSHCommandPutsItsKeyInTheHomeThatSSHKnows(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	home := useHome(r, "home")
	r.Proxy("ssh", r.Login, "true").OK()
	rig.Await(t, "the key's retirement", func() bool { return rig.Exists(home + "/.ssh/ssm-proxy/id.retired") })
}

func TestSetupTellsOfWhatWouldDenyTheFirstLogin(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	r.Setenv("SSM_PROXY_IDENTITY", "")
	const userNote, keyNote = "Your User jsmith is for every host", "only in your agent"
	setUp := func(config string, flags ...string) string {
		path := r.Write(fmt.Sprint(len(config), len(flags), "/config"), config)
		return r.Proxy(append([]string{"setup", "--ssh-config", path}, flags...)...).OK()
	}
	rig.Contains(t, setUp("Host *\n  User jsmith\n", "--key-delivery=none"), userNote, keyNote)
	rig.Lacks(t, setUp("Host * !i-* !mi-* !*.ssm\n  User jsmith\n"), userNote, keyNote)
	rig.Lacks(t, setUp("Host i-*\n  User jsmith\n", "--key-delivery=none", "--public-key=~/k.pub"), userNote, keyNote)
}
