// Package demo tests `make demo` on a system that has neither apt nor nss_wrapper, and the end of `make test`.
package demo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

func TestMain(m *testing.M) { rig.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// system is a fresh checkout, and a PATH with only the programs that a test allows.
type system struct {
	t        *testing.T
	checkout string
	bin      string
}

// newSystem starts with those of POSIX's programs that the scripts may use.
func newSystem(t *testing.T, programs ...string) system {
	s := system{t: t, checkout: filepath.Join(t.TempDir(), "my checkout"), bin: t.TempDir()}
	posix := strings.Fields("cat cmp dd dirname id ln mkdir mktemp rm sed sleep sort uniq")
	for _, name := range slices.Concat(posix, programs) {
		must(t, os.Symlink(tools.Need(t, name), filepath.Join(s.bin, name)))
	}
	must(t, os.Mkdir(s.checkout, 0o700))
	s.copy("Makefile", "scripts")
	return s
}

// copy brings parts of the repository into the checkout.
func (s system) copy(names ...string) {
	command := exec.Command("cp", slices.Concat([]string{"-R"}, names, []string{s.checkout})...)
	command.Dir = rig.RepoPath(".")
	must(s.t, command.Run())
}

// run takes NAME=value settings and then a command, as env does. The test's own settings are left out.
func (s system) run(words ...string) (output string, status int) {
	command := exec.Command(tools.Need(s.t, "env"), words...)
	command.Dir = s.checkout
	command.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "SSM_PROXY_TEST_")
	})
	command.Env = append(command.Env, "PATH="+s.bin, "CI=", "MAKEFLAGS=", "MAKELEVEL=", "GOPROXY=off",
		"npm_config_registry=off")
	text, _ := command.CombinedOutput() // The status tells.
	return string(text), command.ProcessState.ExitCode()
}

// installSSHD stands in for an installed sshd, and makes it take home for the user's real one, with bash
// as the shell. The sandbox does not know that nss_wrapper is behind that. It returns the user's name.
func (s system) installSSHD(home string) string {
	t := s.t
	name, _ := s.run("id", "-un")
	name = strings.TrimSpace(name)
	dir := t.TempDir()
	passwd := fmt.Sprintf("%s:*:%d:%d::%s:%s\n", name, os.Getuid(), os.Getgid(), home, tools.Need(t, "bash"))
	rig.WriteFile(t, dir+"/passwd", passwd+"sshd:*:65534:65534::/run/sshd:/bin/false\n")
	rig.WriteFile(t, dir+"/group", fmt.Sprintf("users:x:%d:\n", os.Getgid()))
	must(t, os.Symlink(tools.Need(t, "libnss_wrapper.so"), dir+"/nss.so"))
	script := fmt.Sprintf("#!/bin/sh\nLD_PRELOAD=%s/nss.so NSS_WRAPPER_PASSWD=%[1]s/passwd "+
		"NSS_WRAPPER_GROUP=%[1]s/group exec %s \"$@\"\n",
		safetext.QuoteShell(dir), safetext.QuoteShell(tools.Need(t, "sshd")))
	must(t, os.WriteFile(filepath.Join(s.bin, "sshd"), []byte(script), 0o700))
	// If that sshd was only unpacked, the sandbox looks here for the programs that it is split into.
	must(t, os.Mkdir(s.checkout+"/.tools", 0o700))
	must(t, os.Symlink(rig.RepoPath(".tools/debian"), s.checkout+"/.tools/debian"))
	return name
}

// byHand tries a key that only the real home trusts, and writes where a login starts.
const byHand = `set -e
login() {
	ssh -F /dev/null -o "ProxyCommand=bin/ssm-proxy connect %r@%h" -o BatchMode=yes -o IdentitiesOnly=yes \
		-o IdentityAgent=none -o "UserKnownHostsFile=$SANDBOX_KNOWN_HOSTS" -o UpdateHostKeys=no -o "IdentityFile=$1" \
		"$SANDBOX_USER@$SANDBOX_INSTANCE" ': >by-command; : >~/by-tilde; ls'
}
export SSM_PROXY_IDENTITY="$HOME/id"
login "$SSM_PROXY_IDENTITY"
! login trusted-at-home
`

func TestTheDemoNeedsNeitherAptNorNSSWrapperAndLeavesTheRealHomeAlone(t *testing.T) {
	s := newSystem(t, "make", "go", "ssh", "sftp", "ssh-keygen", "sftp-server")
	tools.NeedWebLibraries(t) // They come along with internal, so the build needs no registry.
	s.copy("go.mod", "go.sum", "cmd", "examples", "internal", "proxy", "sshkeys", "test", "wsstream")
	home := t.TempDir()
	user := s.installSSHD(home)
	must(t, os.Mkdir(home+"/.ssh", 0o700))
	for _, name := range []string{".ssh/rc", ".bashrc"} {
		rig.WriteFile(t, filepath.Join(home, name), "echo "+name+" ran in the real home; exit 1\n")
	}
	s.run("ssh-keygen", "-N", "", "-t", "ed25519", "-f", "trusted-at-home")
	rig.WriteFile(t, home+"/.ssh/authorized_keys", rig.ReadFile(t, s.checkout+"/trusted-at-home.pub"))

	demo, status := s.run("make", "-s", "demo")
	if status != 0 {
		t.Fatalf("make demo exited with %d:\n%s", status, demo)
	}
	rig.Contains(t, demo, "\n"+user+"\n", "The file came back intact.", "\nthrough the gateway\n")

	logins, status := s.run("CGO_ENABLED=0", "go", "run", "-trimpath", "./test/sandbox/cmd/sandbox",
		"--", "/bin/sh", "-c", byHand)
	rig.Same(t, status, 0)
	rig.Contains(t, logins, "by-command\nby-tilde\n", "Permission denied")

	rig.Lacks(t, demo+logins, "ran in the real home")
	left, err := filepath.Glob(home + "/[^.]*")
	must(t, err)
	rig.Same(t, strings.Join(left, " "), "")
}

func TestABuildThatCannotFetchTheWebLibrariesStopsAndNamesTheWayRound(t *testing.T) {
	s := newSystem(t, "make", "go", "ssh", "sftp", "ssh-keygen", "sshd", "sftp-server")
	s.copy("go.mod")
	// An empty program stands in for the real ones, which would take long to build.
	must(t, os.MkdirAll(s.checkout+"/cmd/empty", 0o700))
	rig.WriteFile(t, s.checkout+"/cmd/empty/main.go", "package main\n\nfunc main() {}\n")
	for _, target := range []string{"build", "install", "demo", "demo-console", "dist", "tools"} {
		output, status := s.run("make", target, "PREFIX="+t.TempDir())
		rig.Same(t, status, 2)
		rig.Contains(t, output, "webassets: @xterm/xterm ", "make build WEB=no")
		rig.Same(t, rig.Exists(s.checkout+"/bin"), false)
	}

	// The fetcher must run here, whatever the build is for.
	output, _ := s.run("GOARCH=riscv64", "make", "web")
	rig.Contains(t, output, "webassets: @xterm/xterm ")

	output, status := s.run("make", "build", "WEB=no")
	if status != 0 || !rig.Exists(s.checkout+"/bin/empty") {
		t.Errorf("make build WEB=no exited with %d:\n%s", status, output)
	}
}

func TestTheDemoNamesAllThatIsMissingBeforeItBuilds(t *testing.T) {
	output, status := newSystem(t, "make").run("make", "demo")
	rig.Same(t, status, 2)
	rig.Contains(t, output, "  go: install Go",
		"  ssh: install openssh-client", "  sftp: install openssh-client", "  ssh-keygen: install openssh-client")
	rig.Lacks(t, output, "go build", "not found", "No such file", "nss_wrapper")
}
