//go:build unix

package term

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// terminalJob is our process group if ReclaimStderr pointed stderr at the terminal, and otherwise 0.
var terminalJob int

// ReclaimStderr gives a ProxyCommand a stderr that someone sees: under ControlPersist,
// ssh points it at /dev/null. The descriptor itself is replaced, so that a credential
// helper's prompt shows too. It must be called before anything else runs.
func ReclaimStderr() {
	if !StderrIsLost() {
		return
	}
	if tty, err := unix.Open("/dev/tty", unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		becomeStderr(tty)
		terminalJob, _ = unix.Getpgid(0)
		return
	}

	// With no terminal, as in CI, Linux lets us open the pipe that is ssh's own stderr.
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", os.Getppid())); string(name) != "ssh\n" {
		return
	}
	parents := fmt.Sprintf("/proc/%d/fd/2", os.Getppid())
	if info, err := os.Stat(parents); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
		return
	}
	if pipe, err := unix.Open(parents, unix.O_WRONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0); err == nil {
		becomeStderr(pipe)
		holdsPipe = true
	}
}

// StderrIsLost reports whether stderr is /dev/null.
func StderrIsLost() bool {
	current, _ := os.Stderr.Stat()
	null, _ := os.Stat(os.DevNull)
	return os.SameFile(current, null)
}

var holdsPipe bool

// ReturnStderr closes a pipe that ReclaimStderr opened. Its reader waits for every
// writer, and a ProxyCommand under ControlPersist outlives the ssh that it was started for.
func ReturnStderr() {
	if !holdsPipe {
		return
	}
	if null, err := unix.Open(os.DevNull, unix.O_WRONLY|unix.O_CLOEXEC, 0); err == nil {
		becomeStderr(null)
	}
}

func becomeStderr(descriptor int) {
	_ = unix.Dup2(descriptor, unix.Stderr)
	_ = unix.Close(descriptor)
}

// Borrowed reports whether ReclaimStderr took the terminal, and which shell job we are part of.
func Borrowed() (job int, ok bool) { return terminalJob, terminalJob != 0 }
