package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

// CallerID returns the id of the ssh, or other program, that runs this one. That need not be our
// parent: Git's ssh leaves a different process in between each time. But ssh itself makes the pipe
// from which it reads our output, and Windows remembers who made a pipe.
func CallerID() int {
	if parentExited != nil {
		return parentsCaller
	}
	var maker uint32
	if windows.GetNamedPipeServerProcessId(windows.Stdout, &maker) == nil {
		return int(maker)
	}
	return os.Getppid()
}

// SSHEnded returns a channel that is closed when the ssh that runs us has ended. With any other
// caller it never is, since that one may have handed our streams on.
func SSHEnded() <-chan struct{} {
	const access = windows.SYNCHRONIZE | windows.PROCESS_QUERY_LIMITED_INFORMATION
	ended := make(chan struct{})
	caller, err := windows.OpenProcess(access, false, uint32(CallerID()))
	if err != nil {
		return ended
	}
	if !strings.EqualFold(programOf(caller), "ssh.exe") {
		_ = windows.CloseHandle(caller)
		return ended
	}
	go func() {
		defer func() { _ = windows.CloseHandle(caller) }()
		if _, err := windows.WaitForSingleObject(caller, windows.INFINITE); err == nil {
			close(ended)
		}
	}()
	return ended
}

func programOf(process windows.Handle) string {
	path := make([]uint16, windows.MAX_LONG_PATH)
	length := uint32(len(path))
	if windows.QueryFullProcessImageName(process, 0, &path[0], &length) != nil {
		return ""
	}
	return filepath.Base(windows.UTF16ToString(path[:length]))
}

// detach keeps the console's Ctrl-C from reaching a child.
func detach(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// startTime returns when a process started, in any form, or "" if that cannot be read.
func startTime(id int) string {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(id))
	if err != nil {
		return ""
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var created, unused windows.Filetime
	if windows.GetProcessTimes(process, &created, &unused, &unused, &unused) != nil {
		return ""
	}
	return fmt.Sprint(created.Nanoseconds())
}

// DetachFromTerminal starts a child that cannot open our console.
func DetachFromTerminal(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
}
