package rig

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/ssm-proxy/ssm-proxy/test/sandbox/process"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox/tools"
)

// patience turns a hang into a failure. It measures nothing.
const patience = 2 * time.Minute

// Command is a program to be run in a rig, with no terminal unless it is given one.
type Command struct {
	*exec.Cmd
	Out, Err Output
	// Timeout is how long it may run before it is killed.
	Timeout time.Duration

	t      testing.TB
	exited chan struct{}
	// throughGateway leaves the notice of a recording, which is no complaint, out of a Result. Err has it.
	throughGateway bool
}

// Result is what a finished command left. Stderr lacks ssh's warning about the oldest sshd, which Err has.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares a program, given by its path or its name among the tools.
func (r *Rig) Command(program string, arguments ...string) *Command {
	path := program
	if !filepath.IsAbs(program) {
		path = tools.Need(r.T, program)
	}
	c := &Command{Cmd: exec.Command(path, arguments...), Timeout: patience, t: r.T}
	if program == "ssh" {
		c.Args[0] = program // ProxyJump pastes it into a shell command, unquoted
	}
	c.Env, c.Dir, c.Stdout, c.Stderr = r.env, r.Dir, &c.Out, &c.Err
	c.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	c.WaitDelay = 10 * time.Second
	return c
}

// Input supplies stdin.
func (c *Command) Input(text string) *Command {
	c.Stdin = strings.NewReader(text)
	return c
}

// With adds NAME=value settings to the environment.
func (c *Command) With(settings ...string) *Command {
	c.Env = append(c.Env[:len(c.Env):len(c.Env)], settings...)
	return c
}

// Start runs the command in the background until it or the test ends.
func (c *Command) Start() *Command {
	c.t.Helper()
	c.exited = make(chan struct{})
	if err := c.Cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
	timer := time.AfterFunc(c.Timeout, func() { c.Signal(syscall.SIGKILL) })
	go func() {
		_ = c.Cmd.Wait()
		timer.Stop()
		close(c.exited)
	}()
	c.t.Cleanup(func() {
		c.Signal(syscall.SIGCONT)
		c.Signal(syscall.SIGTERM)
		<-c.exited
	})
	return c
}

// StartPiped is Start with a stdin that stays open.
func (c *Command) StartPiped() io.WriteCloser {
	c.t.Helper()
	stdin, err := c.StdinPipe()
	if err != nil {
		c.t.Fatal(err)
	}
	c.Start()
	return stdin
}

// StartOnTerminal is Start with a controlling terminal, which also serves as each
// standard stream that is nil. What it shows is added to screen.
func (c *Command) StartOnTerminal(screen *Output) (keyboard *os.File) {
	c.t.Helper()
	keyboard, tty, err := pty.Open()
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _, _ = tty.Close(), keyboard.Close() })
	if c.Stdin == nil {
		c.Stdin = tty
	}
	if c.Stdout == nil {
		c.Stdout = tty
	}
	if c.Stderr == nil {
		c.Stderr = tty
	}
	c.ExtraFiles = []*os.File{tty}
	c.SysProcAttr.Setctty, c.SysProcAttr.Ctty = true, 3
	c.Start()
	go func() { _, _ = io.Copy(screen, keyboard) }()
	return keyboard
}

// Signal signals the command, if it is still running.
func (c *Command) Signal(signal os.Signal) { _ = c.Process.Signal(signal) }

// SignalGroup signals the command's process group, as a terminal does for Ctrl-C,
// if the command is still running.
func (c *Command) SignalGroup(signal os.Signal) { process.SignalGroup(c.Process, signal) }

// Exited is closed when the command has ended and its output is complete.
func (c *Command) Exited() <-chan struct{} { return c.exited }

// Wait waits for a started command.
func (c *Command) Wait() Result {
	<-c.exited
	stderr := withoutServerWarning(c.Err.String())
	if c.throughGateway {
		stderr = WithoutNotice(stderr)
	}
	return Result{c.Out.String(), stderr, c.ProcessState.ExitCode()}
}

// Run runs the command to its end.
func (c *Command) Run() Result {
	c.t.Helper()
	if c.exited == nil {
		c.Start()
	}
	return c.Wait()
}

// OK runs the command, demands success and an empty stderr, and returns stdout.
func (c *Command) OK() string {
	c.t.Helper()
	result := c.Run()
	if result.Code != 0 || result.Stderr != "" {
		c.t.Errorf("%q exited with %d\nstderr: %s\nstdout: %.2000s", c.Args, result.Code, result.Stderr, result.Stdout)
	}
	return result.Stdout
}

// Says is OK for a command that has something to say on stderr.
func (c *Command) Says(wants ...string) string {
	c.t.Helper()
	result := c.Run()
	if result.Code != 0 {
		c.t.Errorf("%q exited with %d\nstderr: %s\nstdout: %.2000s", c.Args, result.Code, result.Stderr, result.Stdout)
	}
	Contains(c.t, result.Stderr, wants...)
	return result.Stdout
}

// Fails runs the command, and demands a failure in two lines that hold each of wants.
func (c *Command) Fails(wants ...string) Result {
	c.t.Helper()
	result := c.Run()
	if result.Code <= 0 || strings.Count(result.Stderr, "\n") != 2 {
		c.t.Errorf("%q exited with %d and said:\n%s", c.Args, result.Code, result.Stderr)
	}
	Contains(c.t, result.Stderr, wants...)
	return result
}

// Output collects what a command writes, and may be read meanwhile.
type Output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// Await waits until the output holds want.
func (o *Output) Await(t testing.TB, want string) {
	t.Helper()
	if !holds(func() bool { return strings.Contains(o.String(), want) }) {
		t.Fatalf("%q never came in:\n%.4000q", want, o.String())
	}
}

// Await waits for a condition.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !holds(condition) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

// holds asks less often as the wait goes on, since some conditions are costly to test.
func holds(condition func() bool) bool {
	const shortestPause, longestPause = time.Millisecond, 20 * time.Millisecond
	deadline := time.Now().Add(patience / 3)
	for pause := shortestPause; !condition(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
