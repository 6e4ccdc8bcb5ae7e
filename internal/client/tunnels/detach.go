package tunnels

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/stdio"
)

// BackgroundFlag makes up the process that Detach leaves running.
const BackgroundFlag = "background"

// ready ends each of that process's outputs once every tunnel is up. No message has it.
const ready = 0

// Detach asks the user any question, and then runs the same command in the background until that is ready.
func Detach(ctx context.Context, request Request) error {
	up, err := Load(ctx, request, cli.Interactive())
	if err == nil {
		err = up.SignIn(ctx)
	}
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(program, append(os.Args[1:], "--"+BackgroundFlag)...)
	process.DetachFromTerminal(child)
	stdin, inErr := child.StdinPipe()
	stdout, outErr := child.StdoutPipe()
	stderr, errErr := child.StderrPipe()
	if err = errors.Join(inErr, outErr, errErr); err == nil {
		err = child.Start()
	}
	if err != nil {
		return fmt.Errorf("cannot start a process for the tunnels: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = stdin.Close() })()

	var copying sync.WaitGroup
	copying.Go(func() { copyUntilReady(request.Out.Stderr, stderr) })
	isReady := copyUntilReady(request.Out.Stdout, stdout)
	if copying.Wait(); isReady {
		return nil
	}
	if err := child.Wait(); child.ProcessState.ExitCode() != 1 {
		return fmt.Errorf("the process for the tunnels ended before they were up: %w", cmp.Or(err, ctx.Err(), io.EOF))
	}
	return report.ErrReported
}

func copyUntilReady(to io.Writer, from io.Reader) bool {
	for text := bufio.NewReader(from); ; {
		line, err := text.Peek(1)
		if err != nil || line[0] == ready {
			return err == nil
		}
		line, _ = text.ReadBytes('\n')
		_, _ = to.Write(line) // The tunnels do not depend on these lines.
	}
}

// Background is that process. It gives up if its parent goes before it is ready.
func Background(ctx context.Context, request Request) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	orphaned, orphan := context.WithCancel(ctx)
	defer orphan()
	parent := stdio.TakeInput()
	go func() {
		_, _ = io.Copy(io.Discard, parent)
		orphan()
	}()
	outliveParent := context.AfterFunc(orphaned, cancel)

	up, err := Load(ctx, request, cli.Credentials{Reuse: true, Unattended: true})
	if err != nil {
		return err
	}
	defer up.Close()
	if err := up.Open(ctx, nil); err != nil {
		return err
	}
	if err := up.Announce(request.Out.Stdout); err != nil || !outliveParent() {
		return cmp.Or(err, context.Canceled)
	}
	for _, output := range []io.Writer{request.Out.Stderr, request.Out.Stdout} {
		_, _ = output.Write([]byte{ready})
	}
	if runtime.GOOS != "windows" {
		stdio.CloseOutputs() // A credential helper would die of writing to a broken pipe.
	}
	up.Wait()
	return nil
}
