//go:build unix

package stdio

import (
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// hangUpPoll is for systems that cannot wait for stdout's reader to go. It delays our exit.
const hangUpPoll = 50 * time.Millisecond

// released is closed once the outputs have been closed.
var released = make(chan struct{})

// releaseOutputs replaces the descriptors, since closed ones would be reused.
func releaseOutputs() {
	defer close(released)
	null, err := unix.Open(os.DevNull, unix.O_WRONLY, 0)
	if err != nil {
		return
	}
	_ = unix.Dup2(null, unix.Stderr)
	_ = unix.Dup2(null, unix.Stdout)
	_ = unix.Close(null)
}

// watchOutput returns a channel that is closed when the reader of stdout has gone.
func watchOutput() <-chan struct{} {
	abandoned := make(chan struct{})
	// A poll keeps stdout open for as long as it blocks, so releaseOutputs must interrupt it.
	interrupted, interrupt, err := os.Pipe()
	if err != nil {
		return abandoned
	}
	go func() {
		<-released
		_ = interrupt.Close()
	}()
	go func() {
		defer func() { _ = interrupted.Close() }()
		if awaitAbandoned(interrupted) {
			close(abandoned)
		}
	}()
	return abandoned
}

// awaitAbandoned returns false if it is interrupted or cannot watch stdout.
func awaitAbandoned(interrupted *os.File) bool {
	// Linux reports a hang-up even to a poll that asks for no event. macOS does not.
	timeout := -1
	if runtime.GOOS != "linux" {
		timeout = int(hangUpPoll.Milliseconds())
	}
	for !outputAbandoned() {
		fds := []unix.PollFd{{Fd: int32(unix.Stdout)}, {Fd: int32(interrupted.Fd()), Events: unix.POLLIN}}
		_, err := unix.Poll(fds, timeout)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || fds[0].Revents&unix.POLLNVAL != 0 || fds[1].Revents != 0 {
			return false
		}
	}
	return true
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
