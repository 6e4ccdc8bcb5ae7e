//go:build unix

package terminal

import (
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func notifyResize(resized chan<- os.Signal) { signal.Notify(resized, syscall.SIGWINCH) }

// interpretEscapes has nothing to do, since a terminal always does.
func interpretEscapes(*os.File) (restore func()) { return func() {} }

// RawOutput has nothing to do, since a terminal's mode is the same for input and output.
func RawOutput(*os.File) (restore func()) { return func() {} }

// Keys returns a reader for a terminal in raw mode.
func Keys(in *os.File) io.Reader { return in }

// stopJob does what Ctrl-Z does outside raw mode, and returns once the job goes on.
func stopJob() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(0, syscall.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(stopWait):
	}
}
