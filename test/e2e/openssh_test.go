package e2e

import (
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

func TestSSHPassesExitCodesAndKeepsTheStreamsApart(t *testing.T) {
	r := quick(t, sandbox.Options{})
	got := r.SSH(r.Login, "echo out; echo err >&2; exit 42").Run()
	if want := (rig.Result{Stdout: "out\n", Stderr: "err\n", Code: 42}); got != want {
		t.Errorf("got %+v", got)
	}
	calls := r.Calls(sandbox.StartSession)
	if len(calls) != 1 || calls[0].Document != sandbox.SSHDocument || calls[0].Port != "22" {
		t.Errorf("expected one port session and no shell session: %+v", calls)
	}
}

func TestSSHPassesBinaryInput(t *testing.T) {
	r := quick(t, sandbox.Options{})
	data := rig.Noise(600 << 10)
	rig.Same(t, r.SSH(r.Login+".ssm", "cat").Input(data).OK(), data)
}

func TestSSHHasATerminal(t *testing.T) {
	r := quick(t, sandbox.Options{})
	var screen rig.Output
	ssh := r.SSH(r.Login)
	ssh.Stdout, ssh.Stderr = nil, nil
	keyboard := ssh.StartOnTerminal(&screen)
	_, _ = io.WriteString(keyboard, "tty; echo $((6*7)); exit 3\n")
	screen.Await(t, "42")
	rig.Contains(t, screen.String(), "/dev/pts/")
	if ssh.Wait().Code != 3 {
		t.Errorf("exit code %d", ssh.Wait().Code)
	}
}

func TestSSHForwardsAPort(t *testing.T) {
	r := quick(t, sandbox.Options{})
	server := listen(t, echo)
	r.SSH("-N", "-L", r.Path("local")+":"+server, r.Login).Start()
	roundTrip(t, awaitDial(t, "unix", r.Path("local")), rig.Noise(100<<10))
}

func TestFilesMoveBothWays(t *testing.T) {
	t.Parallel()
	for name, copyFile := range map[string]func(r *rig.Rig, from, to string) *rig.Command{
		"scp": func(r *rig.Rig, from, to string) *rig.Command { return r.OpenSSH("scp", from, to) },
		"rsync": func(r *rig.Rig, from, to string) *rig.Command {
			return r.Command("rsync", "-e", "ssh -o ControlPath=none -F "+r.SSHConfig, from, to)
		},
		"sftp": func(r *rig.Rig, from, to string) *rig.Command {
			verb := "put "
			if strings.HasPrefix(from, r.Login) {
				verb = "get "
			}
			return r.OpenSSH("sftp", "-b", "-", r.Login).Input(strings.ReplaceAll(verb+from+" "+to, r.Login+":", ""))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := quick(t, sandbox.Options{})
			data := rig.Noise(1 << 20)
			copyFile(r, r.Write("sent", data), r.Login+":stored").OK()
			rig.Same(t, rig.ReadFile(t, r.RemotePath("stored")), data)
			copyFile(r, r.Login+":stored", r.Path("fetched")).OK()
			rig.Same(t, rig.ReadFile(t, r.Path("fetched")), data)
		})
	}
}

// persistent is what many people have in their own configuration.
const persistent = "ControlMaster auto\nControlPath ~/.ssh/ssm-%C\nControlPersist 10m\n"

func usePersistence(r *rig.Rig) {
	r.Write("config", rig.ReadFile(r.T, r.SSHConfig)+r.Localize(persistent))
}

func TestTheExampleReusesNothingAndKeepsNamesFromReuse(t *testing.T) {
	r := quick(t, sandbox.Options{})
	settings := func(host string) string { return r.Command("ssh", "-F", r.SSHConfig, "-TG", host).OK() }
	rig.Contains(t, settings(r.Login), "controlmaster false", "controlpersist no")
	rig.Lacks(t, settings("i-mac")+settings("mi-router"), "proxycommand")

	usePersistence(r)
	for range 3 {
		r.Command("ssh", "-F", r.SSHConfig, r.Login, "true").OK()
	}
	if n := len(r.Sessions()); n != 1 {
		t.Errorf("three logins took %d sessions", n)
	}
	rig.Lacks(t, settings("web.ssm"), "controlpath")
}

func TestFailuresAreSeenWhenSSHDiscardsStderr(t *testing.T) {
	r := quick(t, sandbox.Options{})
	usePersistence(r)
	r.Instance.SetConnected(false)

	var screen rig.Output
	forks := r.Command("sh", "-c", `
		for i in 1 2 3 4 5 6 7 8; do ssh -F config u@i-0123456789abcdef$i true 2>/dev/null & done
		wait
		AWS_SECRET_ACCESS_KEY=x ssh -F config "$0" true 2>/dev/null
		echo finished >/dev/tty`, r.Login)
	forks.Input("").StartOnTerminal(&screen)
	screen.Await(t, "finished")
	if lines := strings.Count(screen.String(), "ssm-proxy: "); lines != 4 {
		t.Errorf("two faults should take two lines each:\n%s", screen.String())
	}

	withoutTerminal := r.Command("ssh", "-F", r.SSHConfig, r.Login, "true").Run()
	rig.Contains(t, withoutTerminal.Stderr, "ssm-proxy: cannot connect to "+r.Instance.ID())

	intoAFile := func(arguments string) string {
		return r.Command("sh", "-c", `ssh -F config `+arguments+` "$0" true 2>file; echo $?; cat file`, r.Login).OK()
	}
	rig.Contains(t, intoAFile(""), "255\n", "ssm-proxy: cannot connect to "+r.Instance.ID())
	r.Instance.SetConnected(true)
	rig.Contains(t, intoAFile("-p "+portOf(refusingPort(t))), "255\n", "ssm-proxy: ", "refused")
}

func TestACredentialHelperIsSeenWhenSSHDiscardsStderr(t *testing.T) {
	r := quick(t, sandbox.Options{})
	usePersistence(r)
	useProfile(r, "credential_process = "+r.Script("helper", "echo 'Touch your key' >&2; exit 1"))
	var screen rig.Output
	r.Command("ssh", "-F", r.SSHConfig, r.Login, "true").Input("").StartOnTerminal(&screen)
	screen.Await(t, "Touch your key")
}

func TestCtrlCInOneCommandSparesThePersistentConnection(t *testing.T) {
	r := quick(t, sandbox.Options{})
	usePersistence(r)
	first := r.Command("ssh", "-F", r.SSHConfig, r.Login, "echo started; cat")
	first.StartPiped()
	first.Out.Await(t, "started")
	first.SignalGroup(syscall.SIGINT)
	r.Command("ssh", "-F", r.SSHConfig, r.Login, "true").OK()
	if n := len(r.Sessions()); n != 1 {
		t.Errorf("%d sessions", n)
	}
}

func TestTheSSHCommandNeedsNoConfiguration(t *testing.T) {
	r := quick(t, sandbox.Options{})
	isolateSSH(r)
	program := r.Path("it's 100% odd/ssm-proxy")
	r.Command("install", "-D", rig.BinDir(t)+"/ssm-proxy", program).OK()

	const reason = `ticket "7"; $(touch pwned) 100%`
	got := r.Command(program, "ssh", "--reason", reason, "--identity", r.Path("my keys/100%"), r.Login,
		"-T", "echo hi; exit 9").Run()
	if want := (rig.Result{Stdout: "hi\n", Code: 9}); got != want {
		t.Errorf("got %+v", got)
	}
	if calls := r.Calls(sandbox.StartSession); len(calls) != 1 || calls[0].Reason != reason {
		t.Errorf("calls: %+v", calls)
	}
	r.Command(program, "ssh", "a'b@"+r.Instance.ID()).Fails("ssh cannot be given")
}

func TestTheSSHCommandHasSSHsGrammar(t *testing.T) {
	r := quick(t, sandbox.Options{})
	isolateSSH(r)
	rig.Same(t, r.Proxy("ssh", r.Login, "echo", "-o", "ProxyCommand", "--region").OK(), "-o ProxyCommand --region\n")

	id := r.Instance.ID()
	for arguments, wants := range map[string][]string{
		"-GL 8080:db:80 --reason why u@" + id:         {"localforward 8080 [db]:80", "user u", "proxycommand"},
		"-G -l first second@" + id:                    {"user first"},
		"-G first@" + id + " -l second":               {"user first"},
		"-oCompression=no -G " + id:                   {"compression no"},
		id + " -Go ServerAliveInterval=5":             {"serveraliveinterval 5"},
		"-G -- " + id + " -oCompression=no":           {"compression yes"},
		"--start -G ssh://u@" + id + ":2222 uname -p": {"user u", "port 2222"},
	} {
		rig.Contains(t, r.Proxy(append([]string{"ssh", "-T"}, strings.Fields(arguments)...)...).OK(), wants...)
	}
	r.Proxy("ssh", "--regoin", "x", id).Fails("--regoin")
	r.Proxy("ssh", id, "--region", "x").Fails("before the target")
	r.Proxy("ssh", id, "-L").Fails("needs a value")
	rig.Contains(t, r.Proxy("ssh", "--help").OK(), "Usage:")
}
