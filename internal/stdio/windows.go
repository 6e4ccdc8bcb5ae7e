//go:build windows

package stdio

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

func releaseOutputs() {
	_ = os.Stderr.Close()
	go func() { _ = os.Stdout.Close() }() // may wait for a write
}

// outputAbandoned cannot tell without a write, which ssh could take for the end.
func outputAbandoned() bool { return false }

func brokenPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}

// LeaveTerminal does nothing: on Windows ssh has no ControlPersist.
func LeaveTerminal() {}
