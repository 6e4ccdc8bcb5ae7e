package sandbox

import (
	"os/exec"
	"runtime"
	"syscall"
)

// child is a process that runs on an instance.
type child struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func startChild(cmd *exec.Cmd) (*child, error) {
	c, started := &child{cmd, make(chan struct{})}, make(chan error)
	go func() {
		defer close(c.exited)
		// The parent that the kernel watches is the thread, so keep it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState has the outcome.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

// kill ends the process and its descendants, and waits for it.
func (c *child) kill() {
	select {
	case <-c.exited: // Its id may be somebody else's by now.
	default:
		killTree(c.cmd.Process)
		<-c.exited
	}
}

// status waits for the exit status, and gives it as a shell would.
func (c *child) status() int {
	<-c.exited
	if status, ok := c.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return c.cmd.ProcessState.ExitCode()
}
