package process

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/windows"
)

// Windows has no signal that asks a program to stop, so ssh kills its ProxyCommand, which would leave the session open
// and the key in place. So the work goes to a child, the worker. It survives, sees its parent exit, and cleans up.

// workerVariable tells a worker a handle of its parent and the id of its caller. The plugin's link passes it
// from one release to a later one, so its form must stay.
const (
	workerVariable = "SSM_PROXY_WORKER"
	workerFormat   = "%d,%d"
)

// In a worker, parentExited is closed when its parent has exited, and parentsCaller is the parent's CallerID.
// Both are zero in any other process.
var parentExited, parentsCaller = watchParent()

// Orphaned returns a channel that is closed when this worker's parent has exited, which asks it to stop.
func Orphaned() <-chan struct{} { return parentExited }

func watchParent() (exited <-chan struct{}, caller int) {
	value := os.Getenv(workerVariable)
	_ = os.Unsetenv(workerVariable) // The programs that we start are no workers.
	var parent windows.Handle
	if _, err := fmt.Sscanf(value, workerFormat, &parent, &caller); err != nil {
		return nil, 0
	}
	gone := make(chan struct{})
	go func() {
		if _, err := windows.WaitForSingleObject(parent, windows.INFINITE); err == nil {
			close(gone)
		}
	}()
	return gone, caller
}

// HandOverToSelf is HandOver to another process of this program.
func HandOverToSelf() {
	if program, err := os.Executable(); err == nil {
		HandOver(program)
	}
}

// HandOver runs a program with this process's arguments and streams, and exits as it does. It returns
// if this is the worker already, or if none can be started, and the work is then for this process to do.
func HandOver(program string) {
	if parentExited != nil {
		return
	}
	// Unlike our id, a handle can never come to mean another process.
	const inherited = true
	var self windows.Handle
	current := windows.CurrentProcess()
	if windows.DuplicateHandle(current, current, current, &self, windows.SYNCHRONIZE, inherited, 0) != nil {
		return
	}
	defer func() { _ = windows.CloseHandle(self) }()
	command := &exec.Cmd{
		Path:        program,
		Args:        os.Args,
		Env:         append(os.Environ(), workerVariable+"="+fmt.Sprintf(workerFormat, self, CallerID())),
		Stdin:       os.Stdin,
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{AdditionalInheritedHandles: []syscall.Handle{syscall.Handle(self)}},
	}
	if command.Start() != nil {
		return
	}

	// The console tells the worker of Ctrl-C too, and it decides what that means.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	// Whoever reads the worker's output sees its end only if we do not hold it open.
	_ = os.Stdin.Close()
	_ = os.Stdout.Close()
	_ = os.Stderr.Close()
	_ = command.Wait()
	os.Exit(command.ProcessState.ExitCode())
}
