//go:build windows

package console

import (
	"os"
	"syscall"
)

var controlKeys = map[os.Signal]byte{syscall.SIGINT: 0x03, syscall.SIGQUIT: 0x1c}

// notifyResize reports that Windows has no signal for a change in the console's size.
func notifyResize(chan<- os.Signal) bool { return false }
