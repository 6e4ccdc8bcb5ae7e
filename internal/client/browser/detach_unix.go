//go:build unix

package browser

import (
	"os/exec"
	"syscall"
)

// detach keeps the terminal's Ctrl-C and hang-up from closing the browser.
func detach(command *exec.Cmd) { command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
