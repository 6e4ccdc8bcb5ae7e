//go:build unix

package process

import (
	"os"
	"os/exec"
	"syscall"
)

// CallerID returns the id of the ssh, or other program, that runs this one.
func CallerID() int { return os.Getppid() }

// SSHEnded returns a channel that is never closed, since here the streams show that ssh has gone.
func SSHEnded() <-chan struct{} { return nil }

// Orphaned returns a channel that is never closed, since only Windows has workers.
func Orphaned() <-chan struct{} { return nil }

// HandOver does nothing, since a signal lets this process clean up for itself.
func HandOver(string) {}

// HandOverToSelf does nothing either.
func HandOverToSelf() {}

// detach keeps the terminal's Ctrl-C and hang-up from reaching a child.
func detach(command *exec.Cmd) { command.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// DetachFromTerminal starts a child that cannot open our terminal.
func DetachFromTerminal(command *exec.Cmd) { detach(command) }
