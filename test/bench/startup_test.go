package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// BenchmarkStartUp measures what the linked packages cost, in a build like a release's.
func BenchmarkStartUp(b *testing.B) {
	const runs = 60
	client := filepath.Join(b.TempDir(), "ssm-proxy")
	build := exec.Command(tools.Need(b, "go"), "build", "-trimpath", "-ldflags=-s -w", "-o", client, "./cmd/ssm-proxy")
	build.Dir, build.Env = rig.RepoPath("."), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	file, err := os.Stat(client)
	if err != nil {
		b.Fatal(err)
	}
	var times []time.Duration
	for range runs {
		version := exec.Command(client, "--version")
		if err := version.Run(); err != nil {
			b.Fatal(err)
		}
		times = append(times, version.ProcessState.UserTime()+version.ProcessState.SystemTime())
	}
	slices.Sort(times)
	compare("the client's size, and its limit", "MB", float64(file.Size())/mb, 26, "under 1")
	compare("CPU for --version, and its limit", "ms", times[runs/2].Seconds()*1000, 20, "under 1")
}
