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

func outputAbandoned() bool {
	_, err := os.Stdout.Write(nil)
	return brokenPipe(err)
}

func brokenPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}

// LeaveTerminal does nothing: on Windows ssh has no ControlPersist.
func LeaveTerminal() {}
