// Package script tests a program's command line with testscript, against a sandbox that has no sshd.
// $ID is the sandbox's instance, $CLOSED a loopback address with no listener, $REPO the repository and
// $NEWLINE a line's end. The added commands are:
//
//	status N COMMAND...        the command must exit with N
//	fails TEXT... -- COMMAND   it must fail with two lines on stderr, which hold each text
//	sandbox NAME               replace the sandbox with one of the test's fleets
//	profiles                   use a signed-in profile for each of sandbox.FleetAccounts, in place of keys
//	aws deny|allow ACTION      change the permissions
//	aws expire|stop|disconnect spoil the keys, the instance or its agent
//	aws uncalled [OPERATION]   AWS must have had no such call
//	need-ssh                   put ssh on PATH, and write two configurations: config, and the shipped example
//	edit FILE OLD NEW COPY     write a copy of a file with a text replaced
package script

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// RunMain is the variable that makes a test binary act as its program. TestMain must look at it.
const RunMain = "TEST_RUN_MAIN"

// Instance is the id of the one instance in the default sandbox.
const Instance = "i-0123456789abcdef0"

// Run runs each script in testdata, with the test binary on PATH as program. fleets are for the sandbox command.
func Run(t *testing.T, program string, fleets map[string]sandbox.Options) {
	bin := t.TempDir()
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, filepath.Join(bin, program))
	}
	if err != nil {
		t.Fatal(err)
	}
	commands := map[string]func(*world, *testscript.TestScript, []string){
		"sandbox":  func(w *world, _ *testscript.TestScript, args []string) { w.start(fleets[args[0]]) },
		"profiles": (*world).useProfiles,
		"aws":      (*world).control,
		"need-ssh": (*world).needSSH,
		"status":   (*world).status,
		"fails":    (*world).fails,
		"edit":     (*world).edit,
	}
	params := testscript.Params{Dir: "testdata", Cmds: map[string]func(*testscript.TestScript, bool, []string){}}
	for name, command := range commands {
		params.Cmds[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			if negated {
				ts.Fatalf("%s cannot be negated", name)
			}
			w := ts.Value(worldKey{}).(*world)
			w.setenv = ts.Setenv
			command(w, ts, args)
		}
	}
	params.Setup = func(env *testscript.Env) error {
		w := &world{t: env.T().(testing.TB), setenv: env.Setenv}
		env.Values[worldKey{}] = w
		w.start(sandbox.Options{Instances: []sandbox.InstanceSpec{{ID: Instance}}})
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		w.setenv("CLOSED", listener.Addr().String())
		w.set(RunMain+"=1", "GORACE=atexit_sleep_ms=0", "SHELL=/bin/sh", "NEWLINE=\n",
			"ID="+Instance, "REPO="+repository(),
			"PATH="+bin+string(os.PathListSeparator)+env.Getenv("PATH"),
			"SSM_PROXY_IDENTITY="+filepath.Join(env.WorkDir, "ssm-proxy", "id"),
			"SSM_PROXY_STATE_DIR="+filepath.Join(env.WorkDir, "state"))
		return listener.Close()
	}
	testscript.Run(t, params)
}

func repository() string { return filepath.Join(tools.Dir(), "..", "..") }

type worldKey struct{}

// A world is what one script runs against.
type world struct {
	t      testing.TB
	box    *sandbox.Sandbox
	setenv func(name, value string)
}

func (w *world) set(settings ...string) {
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		w.setenv(name, value)
	}
}

func (w *world) start(options sandbox.Options) {
	box := sandbox.NewWithoutSSHD(w.t, options)
	w.box = box
	w.set(box.Env()...)
	w.t.Cleanup(func() {
		for _, violation := range box.Violations() {
			w.t.Errorf("protocol violation: %s", violation)
		}
		for _, session := range box.OpenSessions() {
			select {
			case <-session.Done():
			case <-time.After(patience):
				w.t.Errorf("session %s is still open", session.ID())
			}
		}
	})
}

func (w *world) useProfiles(ts *testscript.TestScript, _ []string) {
	ts.Check(w.box.WriteFleetConfig())
	w.set(sandbox.FleetOverrides...)
	w.setenv("AWS_PROFILE", sandbox.FleetAccounts[0].Profile)
}

func (w *world) control(ts *testscript.TestScript, args []string) {
	switch args[0] {
	case "deny":
		w.box.Deny(args[1])
	case "allow":
		w.box.Allow(args[1])
	case "expire":
		w.box.ExpireCredentials(sandbox.AccessKeyID)
	case "stop":
		w.box.Instances()[0].SetState(sandbox.Stopped)
	case "disconnect":
		w.box.Instances()[0].SetConnected(false)
	case "uncalled":
		var operations []sandbox.Operation
		for _, name := range args[1:] {
			operations = append(operations, sandbox.Operation(name))
		}
		if calls := w.box.Calls(operations...); len(calls) > 0 {
			ts.Fatalf("calls were made: %+v", calls)
		}
	default:
		ts.Fatalf("aws has no %s", args[0])
	}
}

func (w *world) needSSH(ts *testscript.TestScript, _ []string) {
	if testing.Short() {
		ts.Fatalf("write `[short] skip` before need-ssh")
	}
	tools.Need(w.t, "ssh")
	bin, rest, _ := strings.Cut(ts.Getenv("PATH"), string(os.PathListSeparator))
	w.setenv("PATH", strings.Join([]string{bin, tools.Client.Before(tools.Dir()), rest}, string(os.PathListSeparator)))
	const isolation = "\nHost *\n  UserKnownHostsFile ~/.ssh/known_hosts\n  GlobalKnownHostsFile /dev/null\n" +
		"  IdentityAgent none\n  UpdateHostKeys no\n  BatchMode yes\n"
	example := ts.ReadFile(filepath.Join(repository(), "examples", "ssh_config"))
	for name, content := range map[string]string{"config": isolation, "example": example + isolation} {
		content = strings.ReplaceAll(content, "~/.ssh", ts.Getenv("WORK"))
		ts.Check(os.WriteFile(ts.MkAbs(name), []byte(content), 0o600))
	}
}

// patience is how long a failure may take. None that a script provokes is worth retrying for longer.
const patience = 20 * time.Second

func exitStatus(ts *testscript.TestScript, command []string) int {
	began := time.Now()
	err := ts.Exec(command[0], command[1:]...)
	if took := time.Since(began); took > patience {
		ts.Fatalf("it took %v", took)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	ts.Check(err)
	return 0
}

func (*world) status(ts *testscript.TestScript, args []string) {
	if got := exitStatus(ts, args[1:]); strconv.Itoa(got) != args[0] {
		ts.Fatalf("the exit status is %d", got)
	}
}

func (*world) fails(ts *testscript.TestScript, args []string) {
	dash := slices.Index(args, "--")
	status, stderr := exitStatus(ts, args[dash+1:]), ts.ReadFile("stderr")
	if status <= 0 || strings.Count(stderr, "\n") != 2 {
		ts.Fatalf("want a failure in two lines; the exit status is %d", status)
	}
	for _, want := range args[:dash] {
		if !strings.Contains(stderr, want) {
			ts.Fatalf("stderr lacks %q", want)
		}
	}
}

func (*world) edit(ts *testscript.TestScript, args []string) {
	content, from, to := ts.ReadFile(args[0]), args[1], strings.ReplaceAll(args[2], `\n`, "\n")
	if !strings.Contains(content, from) {
		ts.Fatalf("%s lacks %q", args[0], from)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[3]), []byte(strings.ReplaceAll(content, from, to)), 0o600))
}
