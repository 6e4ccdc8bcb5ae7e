//go:build !linux

package sandbox

import (
	"os"
	"syscall"
)

// Only Linux can tie a child's life to its parent's. Elsewhere sshd depends on
// Close, and its logins end with their connections.

func dieWithParent() *syscall.SysProcAttr { return nil }

func ownTerminal() *syscall.SysProcAttr { return nil }

// Nor can other systems find what a script has left in the background.
func killMarked(string) {}

func killTree(root *os.Process) {
	_ = root.Kill() // It may have just exited.
}
