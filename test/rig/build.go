package rig

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"go.uber.org/goleak"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// Main is the TestMain of packages that use a rig. It also checks for leaked
// goroutines, and lets no process outlive the tests.
func Main(m *testing.M) {
	process.Supervise()
	before := realSSHFiles()
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		if realSSHFiles() != before {
			fmt.Fprintln(os.Stderr, "the real ssh configuration changed during the tests; does one run setup on it?")
			code = 1
		}
		os.Exit(code)
	}))
}

// realSSHFiles returns what setup would change if a test forgot --ssh-config. ssh finds its files
// through the password database, so a scratch HOME is no protection.
func realSSHFiles() (content string) {
	account, err := user.Current()
	if err != nil {
		return ""
	}
	for _, name := range []string{"config", "ssm-proxy/config"} {
		text, _ := os.ReadFile(filepath.Join(account.HomeDir, ".ssh", name))
		content += string(text)
	}
	return content
}

var (
	buildReleased = sync.OnceValues(func() (string, error) {
		return build("released", "CGO_ENABLED=0", "-trimpath", "-ldflags=-s -w")
	})
	buildRaced = sync.OnceValues(func() (string, error) { return build("raced", "CGO_ENABLED=1", "-race", "-ldflags=-w") })
)

// build makes the programs in a folder that all packages share, so that only the first has to link them.
func build(name, setting string, flags ...string) (dir string, _ error) {
	dir = RepoPath("bin/test/" + name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	command := exec.Command("go", slices.Concat([]string{"build", "-o", dir + "/"}, flags, []string{"./cmd/..."})...)
	// GOFLAGS may hold the settings of the other build.
	command.Dir, command.Env = RepoPath("."), append(os.Environ(), setting, "GOFLAGS="+withoutTrimpath())
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return dir, nil
}

func withoutTrimpath() string { return strings.ReplaceAll(os.Getenv("GOFLAGS"), "-trimpath", "") }

// racesPrograms reports whether the programs get the race detector: if the tests have it, or if asked.
func racesPrograms() bool {
	info, _ := debug.ReadBuildInfo()
	return os.Getenv("SSM_PROXY_TEST_RACE") != "" ||
		slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// UseQuickClient takes ssm-proxy as it is released, which starts five times as fast as under the race detector.
// It is for tests of settings, messages or another tool, whose paths through the client other tests race.
func (r *Rig) UseQuickClient() *Rig {
	r.T.Helper()
	if dir := mustBuild(r.T, buildReleased); r.clientDir != dir {
		r.clientDir = dir
		r.Setenv("PATH", dir+":"+r.Getenv("PATH"))
	}
	return r
}

// BinDir returns the folder of the programs under test.
func BinDir(t testing.TB) string {
	if racesPrograms() {
		return mustBuild(t, buildRaced)
	}
	return mustBuild(t, buildReleased)
}

func mustBuild(t testing.TB, build func() (string, error)) string {
	tools.Need(t, "go")
	dir, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// BuildRelease builds some packages of a commit, with today's versions of the libraries, which are compiled already.
func BuildRelease(t testing.TB, commit, packages string) (bin string) {
	git := tools.Need(t, "git")
	if exec.Command(git, "-C", RepoPath("."), "cat-file", "-e", commit+"^{commit}").Run() != nil {
		tools.Lack(t, "the git history does not reach "+commit)
	}
	source := t.TempDir()
	const script = `"$0" -C "$1" archive "$2" cmd internal proxy sshkeys wsstream | tar -x &&
		cp "$1"/go.mod "$1"/go.sum . && "$3" build -trimpath -ldflags='-s -w' -o bin/ $4`
	build := exec.Command("sh", "-c", script, git, RepoPath("."), commit, tools.Need(t, "go"), packages)
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(source, "bin")
}

// RepoPath returns the absolute path of a file in the repository.
func RepoPath(name string) string { return filepath.Join(tools.Dir(), "..", "..", name) }
