package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// dieWithParent also gives the child a process group of its own, so that a
// Ctrl-C leaves the order of stopping to the Sandbox.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// ownTerminal is dieWithParent for a child whose stdin is its controlling terminal.
func ownTerminal() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true, Setctty: true}
}

// killTree kills root and its descendants. Killing its process group would not
// do, since sshd starts a new session for each login.
func killTree(root *os.Process) {
	children := childrenByParent()
	for queue := children[root.Pid]; len(queue) > 0; queue = queue[1:] {
		queue = append(queue, children[queue[0]]...)
		_ = syscall.Kill(queue[0], syscall.SIGKILL) // It may have just exited.
	}
	_ = root.Kill() // Likewise.
}

// killMarked kills the processes that inherited a setting unique to us. That
// finds those whose parents have gone, too.
func killMarked(setting string) {
	entries, _ := os.ReadDir("/proc") // Without it there is nothing to go by.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		environ, err := os.ReadFile("/proc/" + entry.Name() + "/environ")
		if err == nil && slices.Contains(strings.Split(string(environ), "\x00"), setting) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have just exited.
		}
	}
}

func childrenByParent() map[int][]int {
	children := map[int][]int{}
	entries, _ := os.ReadDir("/proc") // Without it, logins end with their connections.
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue
		}
		// The state and the parent follow the name, which may hold anything.
		var state string
		var parent int
		if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent); err == nil {
			children[parent] = append(children[parent], pid)
		}
	}
	return children
}
