// Package sshuser gives plain ssh the machine's own user, where no user is stated, and a name for a kept connection.
//
// A command that Match runs can tell ssh nothing but its exit status, so this takes three steps:
//
//  1. A Match line runs [Choose], which finds the user, records the choice, and writes a file for that user name.
//  2. An Include of those files follows, which ssh expands only when it gets there. Each file asks [Chose]
//     whether its name was chosen for this very ssh, since others may be logging in at the same time.
//  3. `connect` calls [Take], and refuses the login if the first step failed.
package sshuser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Request comes from an ssh that is reading its configuration.
type Request struct {
	// Destination has the local user, which is ssh's own default.
	Destination target.Destination
	Alias       string // the host as it was typed
	SSHConfig   string // empty for ssh's own
	UserFiles   string // the folder that ssh includes next
	// Sockets is the folder for kept connections. It is set only at the top of the configuration.
	Sockets string

	// LookUp finds the machines that a ProxyCommand leads to. It fills in the Choice's Key, Candidates and Identity, and
	// if that is asked, either User or why it is unknown.
	// The Choice is nil for a ProxyCommand that `connect` will refuse with its own error.
	LookUp func(context.Context, Question) (*Choice, error)
	// Report shows the user an error.
	Report func(error)
}

// A Question is what to look up.
type Question struct {
	Command   openssh.ProxyCommand
	NeedsUser bool
	// Quiet forbids any prompt.
	Quiet bool
	// Keeps says that ssh may have a kept connection, and so that a recent answer will do.
	Keeps bool
}

// Choose finds the user for our parent, ssh, and leaves it where ssh and `connect` will look. ssh carries on
// whatever our exit status, so after a failure it is left to `connect` to end the login.
func Choose(ctx context.Context, request Request) {
	if earlier, _ := choices.Load(); earlier.IsEarly {
		return
	}
	choices.Remove()
	lines := request.commandLines()
	// No login follows `ssh -G`, and whoever asks for settings expects neither questions nor errors.
	quiet := lines[0].Has('G')
	choice, err := request.choose(ctx, lines, quiet)
	if choice == nil || quiet && (err != nil || choice.User == noUser) {
		return
	}
	choice.LocalUser, choice.IsEarly = request.Destination.User, request.Sockets != ""
	if err != nil {
		choice.User, choice.Refused, choice.Socket = choice.LocalUser, true, ""
		request.Report(err)
	}
	saveErr := choices.Save(*choice)
	if saveErr == nil || quiet || choice.IsEarly { // ssh then keeps nothing, and asks again if it needs a user.
		return
	}
	if err == nil {
		request.Report(&hint.Error{
			Problem: fmt.Sprintf("ssh cannot be told which user to log in as: %v", saveErr),
			Hint:    "Write USER@TARGET, or set SSM_PROXY_STATE_DIR to a folder that you can write.",
		})
	}
	stopSSH()
}

// choose writes the files that give ssh its user and its socket. The choice is nil if it needs neither.
func (r Request) choose(ctx context.Context, lines []openssh.CommandLine, quiet bool) (*Choice, error) {
	program, err := openssh.Program()
	if err != nil {
		return &Choice{}, err
	}
	isEarly := r.Sockets != ""
	if isEarly {
		lines = lines[:len(lines)-1] // Only ssh's own command line shows whom it logs in as.
	}
	stated, err := statedSettings(ctx, lines)
	if isEarly {
		if err != nil || len(lines) == 0 || !takesOurSocket(lines[0], stated) {
			return nil, nil
		}
		r.Destination.Host = stated.Get("hostname")
	}
	question := Question{NeedsUser: stated.Get("user") == "", Quiet: quiet, Keeps: isEarly || stated.Reuses()}
	isOurs := false
	if err == nil {
		question.Command, isOurs, err = r.proxyCommand(stated)
	}

	var choice *Choice
	switch {
	case err != nil && !isEarly:
		choice = &Choice{Problem: fmt.Sprintf("cannot tell the user of %s: %v", r.Alias, err)}
	case err != nil, !isOurs, !question.NeedsUser && !isEarly:
		return nil, nil
	default:
		if choice, err = r.LookUp(ctx, question); choice == nil || err != nil {
			return choice, err
		}
	}
	choice.User = cmp.Or(stated.Get("user"), choice.User, noUser)
	if socket := choice.socketName(stated.Get("port")); isEarly && choice.User != noUser && choice.Identity != "" {
		if r.writeFile(ctx, r.socketFile(program, socket), socketFileEnding) == nil {
			choice.Socket = socket
		}
	}
	if !question.NeedsUser {
		return choice, nil
	}
	if err = r.writeUserFile(ctx, program, choice.User); err != nil && choice.Problem != "" {
		err = choice.unknownUser(r.Alias)
	}
	return choice, err
}

// stopSSH ends the ssh that runs us. With no record for `connect` to read, nothing else keeps it from logging in
// under the local user's name.
func stopSSH() {
	if parent, _, _ := openssh.Parent(); parent.Path == "" {
		return
	}
	if ssh, err := os.FindProcess(os.Getppid()); err == nil {
		_ = ssh.Signal(syscall.SIGTERM) // It may have gone.
	}
}

// statedSettings asks ssh what it will use, with the first command line that it accepts.
func statedSettings(ctx context.Context, lines []openssh.CommandLine) (stated openssh.Settings, err error) {
	ssh, err := openssh.Find(ctx)
	if parent, _, found := openssh.Parent(); err != nil && found {
		ssh.Path = parent.Path // It is not on PATH.
	} else if err != nil {
		return nil, err
	}
	for _, line := range lines {
		if stated, err = ssh.StatedSettings(ctx, line); err == nil {
			break
		}
	}
	return stated, err
}

// proxyCommand returns the one that ssh will run, so that the lookup is made just where connect will look.
// It is not ours if ssh will go through a proxy or a wrapper of the user's own.
func (r Request) proxyCommand(stated openssh.Settings) (command openssh.ProxyCommand, isOurs bool, err error) {
	command, isOurs = openssh.ParseProxyCommand(stated.Get("proxycommand"), openssh.Tokens{
		Host: openssh.ForProxyCommand(r.Destination.Host), Alias: r.Alias, User: r.Destination.User, Port: target.SSHPort,
	})
	if !isOurs || command.IsWrapped() {
		return command, false, nil
	}
	return command, true, command.Adopt()
}

// commandLines returns ssh's own command line, if that can be read, and then the plainest one for the same host.
func (r Request) commandLines() []openssh.CommandLine {
	plain := openssh.CommandLineFor(r.SSHConfig, r.Alias)
	if _, line, _ := openssh.Parent(); strings.HasSuffix("@"+line.Destination, "@"+r.Alias) {
		return []openssh.CommandLine{line, plain}
	}
	return []openssh.CommandLine{plain}
}
