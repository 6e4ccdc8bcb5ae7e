//go:build linux || darwin

package term

import "golang.org/x/sys/unix"

// Attended reports whether a question would be seen and could be answered. A job in the background
// would be stopped for reading, and a terminal in raw mode belongs to an editor or the like.
func (t *Terminal) Attended() bool {
	descriptor := int(t.In.Fd())
	foreground, err := unix.IoctlGetInt(descriptor, unix.TIOCGPGRP)
	if err != nil || foreground != unix.Getpgrp() {
		return false
	}
	modes, err := unix.IoctlGetTermios(descriptor, getModes)
	return err == nil && modes.Lflag&unix.ICANON != 0
}

// ID is the same for all processes on this terminal, and for no others.
func (*Terminal) ID() int {
	session, _ := unix.Getsid(0)
	return session
}
