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

// watchOutput returns a channel that is never closed. Only a write would show that the
// reader of stdout has gone, and ssh could take an empty one for the end.
func watchOutput() <-chan struct{} { return nil }

func brokenPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}

// LeaveTerminal does nothing: on Windows ssh has no ControlPersist.
func LeaveTerminal() {}
