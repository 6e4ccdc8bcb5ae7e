//go:build unix

package stdio

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// releaseOutputs replaces the descriptors, since closed ones would be reused.
func releaseOutputs() {
	null, err := unix.Open(os.DevNull, unix.O_WRONLY, 0)
	if err != nil {
		return
	}
	_ = unix.Dup2(null, unix.Stderr)
	_ = unix.Dup2(null, unix.Stdout)
	_ = unix.Close(null)
}

func outputAbandoned() bool {
	fds := []unix.PollFd{{Fd: int32(unix.Stdout), Events: unix.POLLOUT}}
	n, err := unix.Poll(fds, 0)
	return err == nil && n > 0 && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

func brokenPipe(err error) bool {
	return errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET)
}

// LeaveTerminal puts the process out of reach of the terminal's signals. Under
// ControlPersist it outlives the ssh that started it, and must not die of a Ctrl-C
// or hang-up meant for that one. ssh signals it directly when it is done.
func LeaveTerminal() { _, _ = unix.Setsid() }
