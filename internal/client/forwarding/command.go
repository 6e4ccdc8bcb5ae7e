package forwarding

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// The exit statuses that shells use.
const (
	statusCannotRun = 126
	statusNotFound  = 127
	statusSignalled = 128 // plus the signal's number
)

// RunCommand serves port forwards for as long as a command runs, and passes its exit status on.
func RunCommand(ctx context.Context, out report.Output, service Service, words []string) error {
	if _, err := exec.LookPath(words[0]); err != nil {
		return cannotRun(out, words[0], err)
	}
	command := exec.Command(words[0], words[1:]...)
	command.Stdin = stdio.TakeInput()
	command.Stdout = out.Stdout
	command.Stderr = out.Stderr

	signals := watchSignals()
	defer signal.Stop(signals)
	ctx, stop := context.WithCancel(ctx)
	defer service.Close()
	defer stop()

	var err error
	exited := make(chan struct{})
	opened := inBackground(func() {
		if err = service.Open(ctx, exited); err == nil {
			command.Env, err = environmentOf(ctx, service)
		}
	})
	if sig := awaitOrStop(opened, signals, stop); sig != nil {
		return report.Exit(statusSignalled + int(sig.(syscall.Signal)))
	}
	if err != nil {
		return err
	}
	_ = service.Announce(out.Stderr) // The command does not depend on these lines.

	if err := command.Start(); err != nil {
		return cannotRun(out, words[0], err)
	}
	served := inBackground(service.Wait)
	status := supervise(command, signals)
	close(exited)
	awaitOrStop(served, signals, stop)

	// Many programs exit with 0 after a reset, and none hears of a failure that follows its last write.
	if status == 0 && service.Failed() {
		return &hint.Error{
			Problem: "the command exited with 0, but one of its connections failed",
			Hint:    "Check whether the command and the server got all of each other's data.",
		}
	}
	return report.Exit(status)
}

func cannotRun(out report.Output, name string, err error) error {
	status := statusCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = statusNotFound
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	_ = out.Error(&hint.Error{
		Problem: fmt.Sprintf("cannot run %q: %v", name, err),
		Hint:    "The command runs on this machine, with no shell. For one, write -- sh -c '...'.",
	})
	return report.Exit(status)
}

// watchSignals leaves alone those that our parent ignores, so that the command ignores them too.
func watchSignals() chan os.Signal {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, len(passedSignals))
	for _, sig := range passedSignals {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	return signals
}

func inBackground(work func()) (done <-chan struct{}) {
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		work()
	}()
	return finished
}

// awaitOrStop waits for done. If a signal comes first, it calls stop, and returns the signal.
func awaitOrStop(done <-chan struct{}, signals <-chan os.Signal, stop func()) os.Signal {
	select {
	case <-done:
		return nil
	case sig := <-signals:
		stop()
		<-done
		return sig
	}
}

// supervise returns the command's exit status. Signals are the command's to act on: psql,
// for one, answers Ctrl-C by cancelling its query through the tunnel.
func supervise(command *exec.Cmd, signals <-chan os.Signal) int {
	exited := inBackground(func() { _ = command.Wait() })
	for {
		select {
		case sig := <-signals:
			if !sentByTerminal(sig) {
				_ = command.Process.Signal(sig) // It may just have exited.
			}
		case <-exited:
			return exitStatus(command.ProcessState)
		}
	}
}

func exitStatus(state *os.ProcessState) int {
	if state == nil {
		return 1 // The wait itself failed.
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return statusSignalled + int(status.Signal())
	}
	return state.ExitCode()
}

func environmentOf(ctx context.Context, service Service) ([]string, error) {
	exports, err := service.Exports(ctx)
	if err != nil {
		return nil, err
	}
	return environment(exports)
}
