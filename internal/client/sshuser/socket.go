package sshuser

import (
	"fmt"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// ssh names a kept connection after the host, though a name means another machine under each AWS profile. So where
// connections are kept, the first step runs at the top of the configuration, and gives ssh a ControlPath in the same
// way as it gives a user. `ControlPath none` follows, and so holds whenever that has not worked.

const (
	// SocketFilePattern matches the files that name sockets, in the folder of the user files.
	SocketFilePattern = "*" + socketFileEnding
	socketFileEnding  = ".socket"
	socketPrefix      = "ssm-"
)

// SocketStep returns the Match criterion that runs [Choose] at the top of the configuration.
func SocketStep(program, socketDir string, flags []string) string {
	command := defaultUserCommand(program, append(flags, "--sockets="+socketDir))
	return fmt.Sprintf(`exec "%s '--alias=%%n' '%%u@%%h'"`, command)
}

// CanKeep reports whether an ssh can keep connections at sockets in a folder.
func CanKeep(ssh openssh.Installation, dir string) bool {
	return Supports(ssh) && ssh.SocketFits(len(ssh.Expand(dir)+"/"+socketPrefix+statedir.Name()))
}

// takesOurSocket is false where ssh's command line or an earlier block has chosen its own.
func takesOurSocket(line openssh.CommandLine, stated openssh.Settings) bool {
	if stated.Reuses() || line.ControlPath() != "" {
		return false
	}
	// Under ControlPersist, `ssh -N` would return at once, and lose its forwards as soon as they were idle.
	onlyForwards := line.Has('N') || stated.Get("sessiontype") == "none"
	return !onlyForwards || line.Has('M') || line.Has('O') || stated.Get("controlpersist") == "no"
}

// socketName has every machine that `connect` may dial, so one that stood in for another is never taken for it.
func (c Choice) socketName(port string) string {
	parts := []string{c.Identity, c.User, port}
	for _, candidate := range c.Candidates {
		parts = append(parts, candidate.ID)
	}
	return socketPrefix + statedir.Name(parts...)
}

// socketFile returns the second step for one host.
func (r Request) socketFile(program, socket string) string {
	path := openssh.ControlPathIn(r.Sockets, socket)
	return fmt.Sprintf("%s\n%s originalhost %s exec \"%s\"\n    %s %s\n", openssh.InertHost, openssh.Match,
		patternFor(r.Alias), defaultUserCommand(program, []string{"--chose=" + socket}), path.Name, path.Value)
}
