package gateway

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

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

func TestAFullRecordingEndsItsSession(t *testing.T) {
	large := strings.Repeat("x", 3<<19)
	run(t, withRecordings("max_size: 1MiB"), func(t *testing.T, f *fixture) {
		ran := execute(f.connect(webRoute, f.ann), "cat", large)
		equal(t, "status", ran.status, -1)
		equal(t, "shown beyond the recording", len(ran.stdout) > 1<<20, false)
		contains(t, ran.stderr, recording.ErrFull.Error())
		equal(t, "reason", f.last(audit.Close).Reason, recording.ErrFull.Error())

		f.reload(withRecordings("max_size: 1MiB, when_full: end-terminals"))
		ran = execute(f.connect(webRoute, f.ann), "cat", large)
		equal(t, "status", ran.status, 0)
		equal(t, "bytes", len(ran.stdout), len(large))
		equal(t, "truncated", f.last(audit.Close).Truncated, true)
		ran, err := f.onTerminal("cat", large)
		equal(t, "it failed", err != nil, true)
		equal(t, "shown beyond the recording", len(ran.stdout) > 1<<20, false)
	})
}

// lastCast returns the last channel's close event, and its recording.
func (f *fixture) lastCast() (audit.Event, string) {
	f.t.Helper()
	closes := slices.DeleteFunc(f.events(audit.Close), func(event audit.Event) bool { return event.Channel == 0 })
	last := closes[len(closes)-1]
	cast, _ := os.ReadFile(last.Recording)
	return last, string(cast)
}

func digestOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestATransferIsCountedAndNotRecorded(t *testing.T) {
	const rsync = "rsync --server --sender -e.LsfxCIvu . data"
	large := strings.Repeat("x", 3<<19)
	run(t, withRecordings("max_size: 1MiB"), func(t *testing.T, f *fixture) {
		equal(t, "bytes", len(execute(f.connect(webRoute, f.ann), rsync, large).stdout), len(large))
		closed, cast := f.lastCast()
		equal(t, "what is kept", fmt.Sprint(closed.Transfer, *closed.BytesOut, cast), fmt.Sprint("rsync", len(large)))

		execute(f.connect(webRoute, f.ann), rsync+"; sh", "hidden")
		_, cast = f.lastCast()
		contains(t, cast, "hidden")
		_, _ = f.onTerminal(rsync, "on a terminal")
		_, cast = f.lastCast()
		contains(t, cast, "on a terminal")

		// Something else answers under scp's name.
		ran := execute(f.connect(webRoute, f.ann), "scp -t .", "id\n")
		equal(t, "result", ran.stdout+fmt.Sprint(ran.status), "-1")
		contains(t, ran.stderr, "must be recorded")
	})
}

func TestInputIsKeptOnlyWhereItIsCommandsOrTheRuleSaysSo(t *testing.T) {
	const input = "rm -rf /srv\n"
	run(t, withRecordings(""), func(t *testing.T, f *fixture) {
		want := func(what string, kept bool, digest string) {
			t.Helper()
			closed, cast := f.lastCast()
			equal(t, what+" is kept", strings.Contains(cast, `"i", "rm -rf /srv\n"`), kept)
			equal(t, "its digest", closed.InputSHA256, digest)
			equal(t, "its size", *closed.BytesIn, int64(len(input)))
			equal(t, "the recording's digest", closed.RecordingSHA256, digestOf(cast))
		}
		client := f.connect(webRoute, f.ann)
		shell := f.session(client)
		shell.Stdin = strings.NewReader(input)
		must(t, errors.Join(shell.Shell(), shell.Wait()))
		want("a shell's", true, digestOf(input))
		execute(client, "bash -s", input)
		want("bash's", true, digestOf(input))
		execute(client, "tee file", input)
		want("data", false, digestOf(input))
		_, _ = f.onTerminal("bash", input)
		want("a terminal's", false, "")

		f.startCat(client)
		f.reload(withLogin("record: true, record_input: true"))
		equal(t, "a session that keeps no input goes on", isConnected(client), false)
		ran, _ := f.onTerminal("bash", input)
		want("with record_input, a terminal's", true, "")
		contains(t, ran.stderr, "passwords too")
	})
}

func TestTheAuditLogHasAWholeCommandOrItIsRefused(t *testing.T) {
	run(t, baseRules, func(t *testing.T, f *fixture) {
		client := f.connect(webRoute, f.ann)
		command := "echo" + strings.Repeat(" ", 100<<10) + "\xff\u009b\u202e"
		equal(t, "status", execute(client, command, "").status, 0)
		equal(t, "it is whole", f.last(audit.Channel).Command == strings.Replace(command, "\xff", `\xff`, 1), true)
		log, err := os.ReadFile(f.auditPath())
		must(t, err)
		equal(t, "raw controls", strings.ContainsAny(string(log), "\u009b\u202e"), false)

		equal(t, "status", execute(client, command+strings.Repeat(" ", 100<<10), "").status, -1)
		contains(t, f.last(audit.Denial).Reason, "over 128 KiB")
		equal(t, "commands that ran", len(f.aws.calls().commands), 1)
	})
}

func TestATunnelToSSHDIsNoWayAroundARecording(t *testing.T) {
	const rules = `
rules:
  - {name: recorded, users: [ann], targets: {tags: {Name: web-1}},
     login: {as: [ec2-user], record: true, local_forwarding: true}}
  - {name: jump, users: [ann, bob], targets: {tags: {Name: "*"}},
     tunnel: {ports: [22, 7], remote_hosts: ["web.internal:22"]}%s}
`
	run(t, fmt.Sprintf(rules, ""), func(t *testing.T, f *fixture) {
		ann, login := f.connect("ann", f.ann), f.connect(webRoute, f.ann)
		for _, address := range []string{"web-1:22", "web.internal:22"} {
			_, err := ann.Dial("tcp", address)
			wantRejection(t, err, ssh.Prohibited, "unrecorded: true")
		}
		_, err := login.Dial("tcp", "localhost:22")
		wantRejection(t, err, ssh.Prohibited, "")
		contains(t, strings.Join(strings.Fields(execute(ann, "list --json", "").stdout), ""), `"ports":[7]`)
		f.tunnel(ann, "web-1:7")
		f.tunnel(ann, "db-1:22")
		f.tunnel(f.connect("bob", f.bob), "web-1:22")

		f.reload(fmt.Sprintf(rules, ", unrecorded: true"))
		f.tunnel(ann, "web-1:22")
		f.tunnel(login, "localhost:22")
		f.reload(fmt.Sprintf(rules, ""))
		equal(t, "connected", isConnected(ann) || isConnected(login), false)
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
