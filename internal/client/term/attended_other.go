//go:build !linux && !darwin

package term

import "os"

// Attended reports whether a question would be seen. Windows gives a hidden console to the children
// of editors and services, so one of the standard streams must lead to it.
func (*Terminal) Attended() bool {
	return IsTerminal(os.Stdin) || IsTerminal(os.Stderr)
}

// ID does not tell terminals apart on this system.
func (*Terminal) ID() int { return 0 }
