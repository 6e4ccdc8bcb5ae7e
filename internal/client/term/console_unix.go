//go:build unix

package term

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// watchSize reports each change of the terminal's size, until ctx ends.
func watchSize(ctx context.Context) <-chan struct{} {
	signals, resized := make(chan os.Signal, 1), make(chan struct{}, 1)
	signal.Notify(signals, syscall.SIGWINCH)
	context.AfterFunc(ctx, func() {
		signal.Stop(signals)
		close(signals)
	})
	go func() {
		for range signals {
			select {
			case resized <- struct{}{}:
			default:
			}
		}
	}()
	return resized
}

// interpretEscapes has nothing to do, since a terminal always does.
func interpretEscapes(*os.File) (restore func()) { return func() {} }

// RawOutput has nothing to do, since a terminal's mode is the same for input and output.
func RawOutput(*os.File) (restore func()) { return func() {} }

// Keys returns a reader for a terminal in raw mode.
func Keys(in *os.File) io.Reader { return in }

// stopJob does what Ctrl-Z does outside raw mode, and returns once the job goes on.
func stopJob() {
	// A stop signal takes a moment to arrive. Without job control it never does.
	const stopTimeout = 200 * time.Millisecond
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	_ = syscall.Kill(0, syscall.SIGTSTP)
	select {
	case <-continued:
	case <-time.After(stopTimeout):
	}
}
