package browser

import (
	"os/exec"
	"syscall"
)

// detach keeps the console's Ctrl-C from closing the browser.
func detach(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
