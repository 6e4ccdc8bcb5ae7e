// Package sshconn has the SSH plumbing that x/crypto/ssh lacks. It makes no decisions about access.
package sshconn

import "golang.org/x/crypto/ssh"

type (
	// Terminal is the payload of pty-req.
	Terminal struct {
		Term          string
		Columns, Rows uint32
		Rest          []byte `ssh:"rest"`
	}
	// WindowChange is the payload of window-change.
	WindowChange struct {
		Columns, Rows uint32
		Rest          []byte `ssh:"rest"`
	}
	// Command is the payload of exec and of subsystem.
	Command struct {
		Command string
	}
	// ExitStatus is the payload of exit-status.
	ExitStatus struct {
		Status uint32
	}
	exitSignal struct {
		Signal string
		Rest   []byte `ssh:"rest"`
	}
)

// StartsSession reports whether a request starts a shell, a command or a subsystem.
func StartsSession(message *ssh.Request) bool {
	return message.Type == "shell" || message.Type == "exec" || message.Type == "subsystem"
}

// An Exit is how a command ended. Its zero value says that this is not known.
type Exit struct {
	Status *uint32
	Signal string
}

// ParseExit reads an exit-status or exit-signal message, which may be nil.
func ParseExit(message *ssh.Request) Exit {
	if message == nil {
		return Exit{}
	}
	var status ExitStatus
	if message.Type == "exit-status" && ssh.Unmarshal(message.Payload, &status) == nil {
		return Exit{Status: &status.Status}
	}
	var signal exitSignal
	if ssh.Unmarshal(message.Payload, &signal) == nil {
		return Exit{Signal: signal.Signal}
	}
	return Exit{}
}
