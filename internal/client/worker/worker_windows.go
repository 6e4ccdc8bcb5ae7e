package worker

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/windows"
)

// variable tells a worker a handle of its parent and the id of its caller. The plugin's link passes it
// from one release to a later one, so its form must stay.
const (
	variable     = "SSM_PROXY_WORKER"
	variableForm = "%d,%d"
)

func findOrigin() starter {
	value := os.Getenv(variable)
	_ = os.Unsetenv(variable) // The programs that we start are no workers.
	var parent windows.Handle
	var caller int
	if _, err := fmt.Sscanf(value, variableForm, &parent, &caller); err != nil {
		return starter{}
	}
	gone := make(chan struct{})
	go func() {
		if _, err := windows.WaitForSingleObject(parent, windows.INFINITE); err == nil {
			close(gone)
		}
	}()
	return starter{gone: gone, caller: caller}
}

// HandOverToSelf is HandOver to another process of this program.
func HandOverToSelf(caller int) {
	if program, err := os.Executable(); err == nil {
		HandOver(program, caller)
	}
}

// HandOver runs a program with this process's arguments and streams, and exits as it does. It returns
// if this is the worker already, or if none can be started, and the work is then for this process to do.
func HandOver(program string, caller int) {
	if _, isWorker := Caller(); isWorker {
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
		Env:         append(os.Environ(), variable+"="+fmt.Sprintf(variableForm, self, caller)),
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
