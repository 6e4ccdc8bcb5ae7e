package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// buildRelease takes today's versions of the libraries, which are compiled already.
func buildRelease(t *testing.T, commit string) (bin string) {
	git := tools.Need(t, "git")
	if exec.Command(git, "-C", rig.RepoPath("."), "cat-file", "-e", commit+"^{commit}").Run() != nil {
		t.Skip("the git history does not reach", commit)
	}
	source := t.TempDir()
	const script = `"$0" -C "$1" archive "$2" cmd internal proxy sshkeys wsstream | tar -x &&
		cp "$1"/go.mod "$1"/go.sum . && "$3" build -trimpath -ldflags='-s -w' -o bin/ ./cmd/ssm-proxy ./cmd/ssm-bondd`
	build := exec.Command("sh", "-c", script, git, rig.RepoPath("."), commit, tools.Need(t, "go"))
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return filepath.Join(source, "bin")
}

func TestABondJoinsTodaysProgramsAndTheReleases(t *testing.T) {
	t.Parallel()
	released, current := buildRelease(t, "9dc4497"), rig.BinDir(t)
	for name, bins := range map[string][2]string{"old client": {released, current}, "old daemon": {current, released}} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, bins[0])
			m.InstallBondFrom(bins[1], m.Instance)
			sent := strings.Repeat("0123456789abcdef", 1<<16)
			echo := m.SSH("-o", "Compression=no", m.Login, "cat").With("SSM_PROXY_TRANSPORT=bond").Input(sent)
			if got := echo.OK(); got != sent {
				t.Errorf("%d of %d bytes came back", len(got), len(sent))
			}
			for _, call := range m.Calls(sandbox.StartSession) {
				rig.Same(t, call.Port, strconv.Itoa(rig.BondPort))
			}
		})
	}
}
