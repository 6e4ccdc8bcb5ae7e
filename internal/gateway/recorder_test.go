package gateway

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshconn"
)

func withRecordings(settings string) string {
	return withLogin("record: true") + "\nrecordings: {" + settings + "}"
}

// onTerminal is execute with a terminal.
func (f *fixture) onTerminal(command, input string) (result, error) {
	session := f.session(f.connect(webRoute, f.ann))
	must(f.t, session.RequestPty("xterm", 24, 80, nil))
	var stdout, stderr strings.Builder
	session.Stdin = strings.NewReader(input)
	session.Stdout = &stdout
	session.Stderr = &stderr
	err := session.Run(command)
	return result{stdout: stdout.String(), stderr: stderr.String()}, err
}

func TestOnlyThoseWhoAreRecordedAreToldSo(t *testing.T) {
	for settings, want := range map[string]struct{ command, terminal string }{
		baseRules:                           {},
		withRecordings(""):                  {recordingNotice, sshconn.LineEnds(recordingNotice, true)},
		withRecordings("notice: terminals"): {"", sshconn.LineEnds(recordingNotice, true)},
	} {
		run(t, settings, func(t *testing.T, f *fixture) {
			ran := execute(f.connect(webRoute, f.ann), "echo hello", "")
			equal(t, "a command", ran, result{stdout: "hello", stderr: want.command})
			ran, err := f.onTerminal("echo hello", "")
			must(t, err)
			equal(t, "a terminal", ran, result{stdout: "hello", stderr: want.terminal})
		})
	}
}

func TestAFullRecordingEndsATerminalButNotATransfer(t *testing.T) {
	large := strings.Repeat("x", 3<<19)
	run(t, withRecordings("max_size: 1MiB"), func(t *testing.T, f *fixture) {
		ran := execute(f.connect(webRoute, f.ann), "cat", large)
		equal(t, "status", ran.status, 0)
		equal(t, "bytes", len(ran.stdout), len(large))
		equal(t, "truncated", f.last(audit.Close).Truncated, true)

		ran, err := f.onTerminal("cat", large)
		equal(t, "it failed", err != nil, true)
		equal(t, "shown beyond the recording", len(ran.stdout) > 1<<20, false)
		contains(t, ran.stderr, recording.ErrFull.Error())
		equal(t, "reason", f.last(audit.Close).Reason, recording.ErrFull.Error())

		f.reload(withRecordings("max_size: 1MiB, when_full: end-all"))
		equal(t, "status", execute(f.connect(webRoute, f.ann), "cat", large).status, -1)
	})
}

func TestAGatewayThatCannotRecordIsNotReadyIfItMust(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		readiness := func() int {
			time.Sleep(2 * quickProbeInterval)
			return f.get("/readyz").Code
		}
		obstacle := filepath.Join(f.dir, "recordings")
		must(t, os.WriteFile(obstacle, nil, 0o600))
		equal(t, "with no rule that records", readiness(), http.StatusOK)
		f.reload(withRecordings(""))
		equal(t, "with one", readiness(), http.StatusServiceUnavailable)
		contains(t, f.get("/readyz").Body.String(), "cannot record")
		must(t, os.Remove(obstacle))
		equal(t, "once it is mended", readiness(), http.StatusOK)
	})
}
