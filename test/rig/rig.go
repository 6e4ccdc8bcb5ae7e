// Package rig runs the real ssm-proxy and the real OpenSSH against the sandbox,
// as a user with an empty home folder would.
package rig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// Rig is one user's machine, and the AWS that it talks to.
type Rig struct {
	*sandbox.Sandbox
	T testing.TB

	// Instance is the first instance, and Login is its USER@ID.
	Instance *sandbox.Instance
	Login    string

	// Dir stands for ~/.ssh. Its path is short, for the sake of control sockets.
	Dir       string
	SSHConfig string
	Identity  string
	StateDir  string

	clientDir string
	env       []string
	official  bool // the official plugin may be among the clients
}

// New starts a sandbox, and copies the shipped ssh_config with its paths replaced.
func New(t testing.TB, options sandbox.Options) *Rig {
	t.Helper()
	tools.Need(t, "ssh")
	dir, err := os.MkdirTemp("", "rig")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	r := &Rig{Sandbox: sandbox.New(t, options), T: t, Dir: dir, official: options.AllowUnsigned}
	r.Instance, r.clientDir = r.Instances()[0], BinDir(t)
	r.Login = sandbox.DefaultUser + "@" + r.Instance.ID()
	r.SSHConfig, r.Identity, r.StateDir = r.Path("config"), r.Path("ssm-proxy/id"), r.Path("state")
	r.env = append(r.Environ(), r.marker())
	r.Setenv("PATH", strings.Join([]string{BinDir(t), tools.Client.Before(tools.Dir()), os.Getenv("PATH")}, ":"))
	r.Setenv("SSM_PROXY_IDENTITY", r.Identity)
	r.Setenv("SSM_PROXY_STATE_DIR", r.StateDir)
	r.Setenv("GORACE", "atexit_sleep_ms=0 log_path="+r.Path("race"))
	r.Setenv("SHELL", "/bin/sh")

	var knownHosts strings.Builder
	for _, instance := range r.Instances() {
		knownHosts.WriteString(instance.KnownHosts(instance.ID() + ".ssm"))
	}
	r.Write("known_hosts", knownHosts.String())
	r.Write("config", r.Localize(ReadFile(t, RepoPath("examples/ssh_config")))+r.Isolation())
	t.Cleanup(r.checkClean)
	return r
}

// Localize points a configuration's ~/.ssh at the rig.
func (r *Rig) Localize(config string) string { return strings.ReplaceAll(config, "~/.ssh", r.Dir) }

// Isolation is the end of an ssh_config, which keeps ssh from the real home and /etc.
func (r *Rig) Isolation() string {
	return r.Localize(`
Host *
    UserKnownHostsFile ~/.ssh/known_hosts
    GlobalKnownHostsFile /dev/null
    IdentityAgent none
    UpdateHostKeys no
    BatchMode yes
` + r.quickKex())
}

// quickKex spares each login a key exchange that costs more CPU than all the rest of it. The runs with
// chosen releases of OpenSSH, and the benchmarks, keep ssh's own.
func (r *Rig) quickKex() string {
	if _, isBenchmark := r.T.(*testing.B); isBenchmark || os.Getenv("SSM_PROXY_TEST_SSH") != "" {
		return ""
	}
	return "    KexAlgorithms ^curve25519-sha256\n"
}

// EndKeptConnections ends those whose sockets are in Dir, under names like the ones that setup gives.
func (r *Rig) EndKeptConnections() {
	sockets, _ := filepath.Glob(r.Path("ssm-[0-9a-f]*"))
	for _, socket := range sockets {
		r.Command("ssh", "-F", "/dev/null", "-S", socket, "-O", "exit", "master").Run()
	}
}

// checkClean holds every test to the rule that no session outlives its client.
func (r *Rig) checkClean() {
	r.EndKeptConnections()
	if !r.T.Failed() && !r.T.Skipped() {
		r.AwaitNoSessions(20 * time.Second)
	}
	r.endProcesses()
	for _, violation := range r.Violations() {
		// conda-forge's build of the official plugin does not know its own version.
		if !r.official || !strings.Contains(violation, `ClientVersion ""`) && !strings.Contains(violation, `"1.2.0.0"`) {
			r.T.Errorf("protocol violation: %s", violation)
		}
	}
	reports, _ := filepath.Glob(r.Path("race.*"))
	for _, report := range reports {
		r.T.Error(ReadFile(r.T, report))
	}
}

// endProcesses waits for the proxies to exit, and kills whatever else is left.
func (r *Rig) endProcesses() {
	// Most tests leave nothing, which one look at the processes can tell.
	if !r.Running("*") {
		return
	}
	if !holds(func() bool { return !r.Running("ssm-proxy") }) {
		r.T.Error("an ssm-proxy is still running")
	}
	process.KillMarked(r.marker())
}

// marker is the setting that tells this rig's processes from those of other tests.
func (r *Rig) marker() string { return "TEST_RIG=" + r.Dir }

// EachProcess calls visit for this rig's running copies of a program, whose name
// may be a shell pattern.
func (r *Rig) EachProcess(program string, visit func(process.Process)) {
	process.Each(func(p process.Process) {
		if p.Runs(program) && p.Inherited(r.marker()) {
			visit(p)
		}
	})
}

// Running reports whether this rig has a running copy of a program.
func (r *Rig) Running(program string) bool {
	found := false
	r.EachProcess(program, func(process.Process) { found = true })
	return found
}

// AwaitNoSessions fails the test if a session stays open for longer than limit.
func (r *Rig) AwaitNoSessions(limit time.Duration) {
	r.T.Helper()
	expired := time.After(limit)
	for _, session := range r.OpenSessions() {
		select {
		case <-session.Done():
		case <-expired:
			r.T.Errorf("session %s is still open after %v", session.ID(), limit)
			return
		}
	}
}

// Setenv changes the environment of later commands. An empty value unsets.
func (r *Rig) Setenv(name, value string) {
	r.env = slices.DeleteFunc(slices.Clone(r.env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	if value != "" {
		r.env = append(r.env, name+"="+value)
	}
}

// Getenv returns a variable of the commands' environment.
func (r *Rig) Getenv(name string) string {
	for _, entry := range r.env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Path returns a path in Dir.
func (r *Rig) Path(name string) string { return filepath.Join(r.Dir, name) }

// Write makes a file in Dir and returns its path.
func (r *Rig) Write(name, content string) string {
	r.T.Helper()
	WriteFile(r.T, r.Path(name), content)
	return r.Path(name)
}

// Script makes a shell script in Dir and returns its path.
func (r *Rig) Script(name, body string) string {
	r.T.Helper()
	// Written by a child: a descriptor of ours could be inherited by another test's
	// fork, and running the script would then fail as busy.
	r.Command("sh", "-c", `mkdir -p "${0%/*}" && cat >"$0" && chmod +x "$0"`, r.Path(name)).
		Input("#!/bin/sh\n" + body + "\n").OK()
	return r.Path(name)
}

// Proxy is ssm-proxy with arguments.
func (r *Rig) Proxy(arguments ...string) *Command {
	return r.Command(filepath.Join(r.clientDir, "ssm-proxy"), arguments...)
}

// SSH is ssh with the shipped configuration, on a connection of its own.
func (r *Rig) SSH(arguments ...string) *Command { return r.OpenSSH("ssh", arguments...) }

// OpenSSH is SSH for any of ssh, scp and sftp.
func (r *Rig) OpenSSH(program string, arguments ...string) *Command {
	return r.Command(program, append([]string{"-F", r.SSHConfig, "-o", "ControlPath=none"}, arguments...)...)
}

// RemotePath returns a path in the default user's home on the first instance.
func (r *Rig) RemotePath(name string) string {
	return filepath.Join(r.Instance.Home(sandbox.DefaultUser), name)
}
