package rig

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

var binDir string

// Main is the TestMain of packages that use a rig. It also checks for leaked
// goroutines, and lets no process outlive the tests.
func Main(m *testing.M) {
	process.Supervise()
	var err error
	if binDir, err = os.MkdirTemp("", "rig-bin"); err != nil {
		panic(err)
	}
	before := realSSHFiles()
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		_ = os.RemoveAll(binDir)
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

// build makes the programs as they are released, or with the race detector if the
// tests have it.
var build = sync.OnceValue(func() error { return buildInto(binDir, hasRaceDetector(), "./cmd/...") })

var buildQuickClient = sync.OnceValue(func() error { return buildInto(quickDir(), false, "./cmd/ssm-proxy") })

func quickDir() string { return filepath.Join(binDir, "quick") }

func hasRaceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func buildInto(dir string, race bool, packages string) error {
	command := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", dir+"/", packages)
	command.Dir, command.Env = RepoPath("."), append(os.Environ(), "CGO_ENABLED=0")
	if race {
		command.Args, command.Env = []string{"go", "build", "-race", "-ldflags=-w", "-o", dir + "/", packages}, nil
	}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// UseQuickClient takes ssm-proxy as it is released, which starts five times as fast as under the race detector.
// It is for tests that start the client very often, for the sake of ssh's configuration or of another tool, and
// whose paths through the client other tests race.
func (r *Rig) UseQuickClient() *Rig {
	r.T.Helper()
	if hasRaceDetector() && r.clientDir != quickDir() {
		if err := buildQuickClient(); err != nil {
			r.T.Fatal(err)
		}
		r.clientDir = quickDir()
		r.Setenv("PATH", r.clientDir+":"+r.Getenv("PATH"))
	}
	return r
}

// BinDir returns the folder of the programs under test.
func BinDir(t testing.TB) string {
	tools.Need(t, "go")
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return binDir
}

// RepoPath returns the absolute path of a file in the repository.
func RepoPath(name string) string { return filepath.Join(tools.Dir(), "..", "..", name) }
