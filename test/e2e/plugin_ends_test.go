package e2e

import (
	"bufio"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/channel"
)

// separate asks a non-interactive command for its exit code.
const separate = "separateOutputStream=true"

func ecsCommand(r *rig.Rig, command string) *rig.Command {
	task := r.Instance.RunTask("cluster", "app")
	return r.Command("aws", "ecs", "execute-command", "--cluster", task.Cluster, "--task", task.ID,
		"--interactive", "--command", command)
}

func expectFailure(t *testing.T, command *rig.Command, wants ...string) {
	t.Helper()
	result := command.Run()
	if result.Code != 1 {
		t.Errorf("got %+v", result)
	}
	rig.Contains(t, result.Stderr, wants...)
}

func TestAQuietCommandWithNoInputRunsToItsEnd(t *testing.T) {
	const script = "echo begun; sleep 4; echo finished"
	t.Parallel()
	for name, kms := range map[string]sandbox.KMSMode{"no handshake": sandbox.NoKMS, "KMS": sandbox.KMSWithChallenge} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t, sandbox.Options{KMS: kms})
			interactive := callPlugin(r, usePlugin(r), sandbox.InteractiveCommandDocument, "command="+script)
			// This is the stdin that nohup leaves.
			writeOnly, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = writeOnly.Close() }()
			interactive.Stdin = writeOnly
			interactive.Start()
			rig.Contains(t, ecsCommand(r, "sh -c '"+script+"'").OK(), "finished")
			rig.Contains(t, interactive.OK(), "finished")
		})
	}
}

func TestAShellWhoseInputEnds(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	plugin := usePlugin(r)
	unused := callPlugin(r, plugin, "").Start()
	cut := callPlugin(r, plugin, "").Input("sleep 60\n").Start()
	waited := callPlugin(r, plugin, "").Input("sleep 3; echo $((6*7))x; exit\n").With("SSM_PROXY_REPLY_WAIT=1m")
	rig.Contains(t, waited.OK(), "42x")
	unused.OK()
	cut.Fails("paused for 2s", "SSM_PROXY_REPLY_WAIT")
}

func TestACommandThatIsCutShortIsAnError(t *testing.T) {
	closeWith := func(reason string) func(*rig.Rig, *rig.Command) {
		return func(r *rig.Rig, _ *rig.Command) { r.Sessions()[0].Close(reason) }
	}
	terminate := func(_ *rig.Rig, command *rig.Command) { command.Signal(syscall.SIGTERM) }
	const script = `command=sh -c "echo begun; sleep 60"`
	const plain, interactive = sandbox.NonInteractiveCommandDocument, sandbox.InteractiveCommandDocument
	t.Parallel()
	for name, c := range map[string]struct {
		document   string
		parameters []string
		cut        func(*rig.Rig, *rig.Command)
		want       string
	}{
		"no exit code":           {plain, []string{script, separate}, closeWith(""), "before the command's exit code"},
		"timed out":              {plain, []string{script}, closeWith("timed out"), "timed out"},
		"signalled":              {plain, []string{script}, terminate, "a signal"},
		"a script, terminated":   {"", nil, closeWith(""), "not been told to exit"},
		"a script, timed out":    {"", nil, closeWith("timed out"), "timed out"},
		"a script, signalled":    {"", nil, terminate, "a signal"},
		"interactive, timed out": {interactive, []string{script}, closeWith("timed out"), "timed out"},
		"interactive, signalled": {interactive, []string{script}, terminate, "a signal"},
	} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t, sandbox.Options{})
			command := callPlugin(r, usePlugin(r), c.document, c.parameters...)
			_, _ = io.WriteString(command.StartPiped(), "echo be''gun; sleep 60\n")
			command.Out.Await(t, "begun")
			c.cut(r, command)
			expectFailure(t, command, c.want)
		})
	}
}

func TestACommandThatWasNotAskedForItsExitCodeSaysSo(t *testing.T) {
	r := parallel(t, sandbox.Options{})
	result := callPlugin(r, usePlugin(r), sandbox.NonInteractiveCommandDocument, "command=false").Run()
	if result.Code != 0 || !strings.Contains(result.Stderr, "warning") || !strings.Contains(result.Stderr, separate) {
		t.Errorf("got %+v", result)
	}
}

func TestAClosedStdoutIsAQuietEnd(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*rig.Rig, string) *rig.Command{
		"ECS": func(r *rig.Rig, _ string) *rig.Command { return ecsCommand(r, "yes marker") },
		"non-interactive": func(r *rig.Rig, plugin string) *rig.Command {
			return callPlugin(r, plugin, sandbox.NonInteractiveCommandDocument, "command=yes marker", separate)
		},
		"shell": func(r *rig.Rig, plugin string) *rig.Command { return callPlugin(r, plugin, "").Input("yes marker\n") },
	} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t, sandbox.Options{})
			command := prepare(r, usePlugin(r))
			command.Stdout = nil
			stdout, _ := command.StdoutPipe()
			command.Start()
			lines := bufio.NewScanner(stdout)
			for lines.Scan() {
				if strings.Contains(lines.Text(), "marker") {
					break
				}
			}
			_ = stdout.Close()
			command.OK()
			r.AwaitNoSessions(time.Minute)
		})
	}
}

// The reader takes nothing until the agent has given up on the session.
func TestACommandThatIsReadLateIsWhole(t *testing.T) {
	const size = 6 << 20
	r := parallel(t, sandbox.Options{})
	command := callPlugin(r, usePlugin(r), sandbox.NonInteractiveCommandDocument,
		"command=head -c "+strconv.Itoa(size)+" /dev/zero", separate)
	stdout, writeEnd, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stdout.Close() }()
	command.Stdout = writeEnd
	command.Start()
	_ = writeEnd.Close()
	rig.Await(t, "the end of the session", func() bool { return len(r.OpenSessions()) == 0 })
	output, _ := io.ReadAll(stdout)
	if got := strings.Count(string(output), "\x00"); got != size {
		t.Errorf("got %d bytes", got)
	}
	command.OK()
}

func TestACommandThatWasPausedIsAnError(t *testing.T) {
	t.Parallel()
	for name, announce := range map[string]bool{"announced return": true, "silent return": false} {
		t.Run(name, func(t *testing.T) {
			r := parallel(t, sandbox.Options{})
			// The last sleep outlasts every other sign of the pause.
			const script = `command=sh -c "echo begun; until [ -e go ]; do sleep 0.05; done; echo lost; sleep 4"`
			command := callPlugin(r, usePlugin(r), sandbox.NonInteractiveCommandDocument, script, separate).Start()
			command.Out.Await(t, "begun")
			r.Sessions()[0].Pause()
			r.Sessions()[0].Unpause(announce)
			rig.WriteFile(t, r.RemotePath("go"), "")
			expectFailure(t, command, "stopped reading the command's output")
			rig.Lacks(t, command.Out.String(), "lost")
		})
	}
}

func TestACommandWhoseOutputGoesOnAfterAResumeSucceeds(t *testing.T) {
	r := parallel(t, sandbox.Options{Channel: channel.Options{Away: channel.DropFrames}})
	const script = `command=sh -c "echo begun; until [ -e go ]; do sleep 0.05; done; sleep 4; echo finished"`
	command := callPlugin(r, usePlugin(r), sandbox.NonInteractiveCommandDocument, script, separate).Start()
	command.Out.Await(t, "begun")
	r.Sessions()[0].Bye()
	rig.Await(t, "the resume", func() bool { return r.Sessions()[0].Stats().Resumes == 1 })
	rig.WriteFile(t, r.RemotePath("go"), "")
	rig.Contains(t, command.OK(), "finished")
}
