package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
	"github.com/ssm-proxy/ssm-proxy/test/script"
)

func TestMain(m *testing.M) {
	if os.Getenv(script.RunMain) != "" {
		main()
		return
	}
	process.Supervise()
	m.Run()
}

// A harness runs commands against a sandbox, as a user with an empty home folder would. It changes the
// process's environment, so a test that has one cannot be parallel.
type harness struct {
	*sandbox.Sandbox
	t *testing.T
	// sshConfig keeps ssh from the real home folder. Pass it to setup as --ssh-config, and to ssh as -F.
	sshConfig string
	stateDir  string
	// awaitsChildren makes an outcome include the calls of processes that outlive the command.
	awaitsChildren bool
}

// newHarness sets the environment for the rest of the test. Change it further with t.Setenv and unsetenv.
func newHarness(t *testing.T, box *sandbox.Sandbox) *harness {
	dir, err := os.MkdirTemp("", "h") // Its path must be short enough for ssh's sockets.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	h := &harness{Sandbox: box, t: t, sshConfig: filepath.Join(dir, "config"), stateDir: filepath.Join(dir, "state")}
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); sandbox.Interferes(name) {
			unsetenv(t, name)
		}
	}
	for _, setting := range append(box.Env(),
		script.RunMain+"=1",
		"SSM_PROXY_IDENTITY="+filepath.Join(dir, "id"),
		"SSM_PROXY_STATE_DIR="+h.stateDir,
		"PATH="+tools.Client.Before(tools.Dir())+string(os.PathListSeparator)+os.Getenv("PATH"),
		"SHELL=/bin/sh",
		"GORACE=atexit_sleep_ms=0",
	) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	isolation := fmt.Sprintf("Host *\n  UserKnownHostsFile %s\n  GlobalKnownHostsFile /dev/null\n"+
		"  IdentityAgent none\n  UpdateHostKeys no\n  BatchMode yes\n", filepath.Join(dir, "known_hosts"))
	h.must(os.WriteFile(h.sshConfig, []byte(isolation), 0o600))
	return h
}

// useProfiles replaces the environment's keys with a signed-in profile for each of sandbox.FleetAccounts,
// and selects the first.
func (h *harness) useProfiles() {
	h.must(h.WriteFleetConfig())
	for _, name := range sandbox.FleetOverrides {
		unsetenv(h.t, name)
	}
	h.t.Setenv("AWS_PROFILE", sandbox.FleetAccounts[0].Profile)
}

func unsetenv(t *testing.T, name string) {
	t.Setenv(name, "") // This restores the value when the test ends.
	_ = os.Unsetenv(name)
}

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// An outcome is what one command did.
type outcome struct {
	status         int
	stdout, stderr string
	calls          []sandbox.Call
	// worked has the sorted ids that were sent a session, a key, a command or a start, whether or not AWS
	// agreed. A container counts under its task's id or its ecs: target.
	worked []string
}

func (o outcome) String() string {
	return fmt.Sprintf("status %d, work sent to %v\nstdout: %s\nstderr: %s", o.status, o.worked, o.stdout, o.stderr)
}

var workCalls = []sandbox.Operation{
	sandbox.StartSession, sandbox.SendSSHPublicKey, sandbox.SendCommand, sandbox.StartInstances, sandbox.ExecuteCommand,
}

// takeOverProcess are the commands that replace the process, or its standard descriptors.
var takeOverProcess = []string{"connect", "ssh", "shell"}

// commandTimeout ends a command that hangs.
const commandTimeout = time.Minute

// run runs ssm-proxy with no input: in this process, unless the command takes its process over.
func (h *harness) run(args ...string) outcome {
	h.t.Helper()
	root := newRootCommand()
	if cmd, _, err := root.Find(args); err == nil && slices.Contains(takeOverProcess, cmd.Name()) {
		self, err := os.Executable()
		h.must(err)
		return h.runProgram(self, args...)
	}
	return h.observe(func(ctx context.Context, stdout, stderr *os.File) int {
		return run(ctx, report.NewOutput(stdout, stderr), args)
	})
}

// succeed is run for a command that must exit with 0.
func (h *harness) succeed(args ...string) outcome {
	h.t.Helper()
	got := h.run(args...)
	if got.status != 0 {
		h.t.Fatalf("%q: %v", args, got)
	}
	return got
}

// ssh runs plain ssh with the harness's configuration.
func (h *harness) ssh(args ...string) outcome {
	h.t.Helper()
	return h.runProgram("ssh", append([]string{"-F", h.sshConfig, "-o", "ControlPath=none"}, args...)...)
}

func (h *harness) runProgram(program string, args ...string) outcome {
	h.t.Helper()
	return h.observe(func(ctx context.Context, stdout, stderr *os.File) int {
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Stdout, cmd.Stderr = stdout, stderr
		if err := cmd.Run(); cmd.ProcessState == nil {
			h.t.Fatal(err)
		}
		return cmd.ProcessState.ExitCode()
	})
}

// awaitChildren waits for the copies of the program that outlive a command, such as ssh's ProxyCommand.
func awaitChildren(ctx context.Context) {
	for running := true; running && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		running = false
		process.Each(func(p process.Process) { running = running || p.Runs(filepath.Base(os.Args[0])) })
	}
}

func (h *harness) observe(command func(ctx context.Context, stdout, stderr *os.File) (status int)) outcome {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), commandTimeout)
	defer cancel()
	stdout, readStdout := h.capture()
	stderr, readStderr := h.capture()
	calls := h.Recording()
	result := outcome{status: command(ctx, stdout, stderr)}
	if h.awaitsChildren {
		awaitChildren(ctx)
	}
	result.stdout, result.stderr, result.calls = readStdout(), readStderr(), calls()
	for _, call := range result.calls {
		if slices.Contains(workCalls, call.Operation) {
			result.worked = append(result.worked, strings.Split(call.Target, ",")...)
		}
	}
	slices.Sort(result.worked)
	result.worked = slices.Compact(result.worked)
	if ctx.Err() != nil {
		h.t.Fatalf("the command did not end in %v: %v", commandTimeout, result)
	}
	return result
}

// capture returns a file to write to, and a function that removes it and returns its content.
func (h *harness) capture() (*os.File, func() string) {
	file, err := os.CreateTemp(filepath.Dir(h.sshConfig), "output")
	h.must(err)
	return file, func() string {
		content, err := os.ReadFile(file.Name())
		h.must(err)
		h.must(file.Close())
		h.must(os.Remove(file.Name()))
		return string(content)
	}
}

func TestTheHarnessSeesWhichMachineGotWork(t *testing.T) {
	h := newHarness(t, sandbox.New(t, sandbox.Options{Instances: []sandbox.InstanceSpec{{Name: "web"}, {Name: "db"}}}))
	h.succeed("setup", "--ssh-config", h.sshConfig)
	for _, got := range []outcome{
		h.run("exec", "db", "--", "whoami"),
		h.run("ssh", "-F", h.sshConfig, "-o", "ControlPath=none", "db", "whoami"),
		h.ssh("db.ssm", "whoami"),
	} {
		if got.status != 0 || !strings.Contains(got.stdout, sandbox.DefaultUser) ||
			!slices.Equal(got.worked, []string{h.Instances()[1].ID()}) {
			t.Error(got)
		}
	}
	if got := h.run("exec", "mail", "--", "true"); got.status != 1 || got.worked != nil || got.stderr == "" {
		t.Error(got)
	}
}
