//go:build unix

package console

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

var controlKeys = map[os.Signal]byte{syscall.SIGINT: 0x03, syscall.SIGQUIT: 0x1c, syscall.SIGTSTP: 0x1a}

// notifyResize reports whether the system will signal each change in stdout's size. It
// does so only for the foreground job of a controlling terminal.
func notifyResize(resized chan<- os.Signal) bool {
	// A job that was stopped may have missed a change.
	signal.Notify(resized, syscall.SIGWINCH, syscall.SIGCONT)
	foreground, foregroundErr := unix.IoctlGetInt(unix.Stdout, unix.TIOCGPGRP)
	ours, err := unix.Getpgid(0)
	return foregroundErr == nil && err == nil && foreground == ours
}
