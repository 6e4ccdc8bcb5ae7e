//go:build unix

package forwarding

import (
	"os"

	"golang.org/x/sys/unix"
)

var passedSignals = []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2}

// sentByTerminal reports whether a signal most likely came from a key, and so has reached the
// command already. Many programs take a second Ctrl-C as an order to skip their clean-up.
func sentByTerminal(sig os.Signal) bool {
	if sig != unix.SIGINT && sig != unix.SIGQUIT {
		return false
	}
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = tty.Close() }()
	foreground, foregroundErr := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	ours, err := unix.Getpgid(0)
	return foregroundErr == nil && err == nil && foreground == ours
}
