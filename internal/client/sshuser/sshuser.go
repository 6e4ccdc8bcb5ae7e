// Package sshuser gives plain ssh the machine's own user, where no user is stated.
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

	// LookUp finds the machines that a ProxyCommand leads to, and their user. It fills in the Choice's Key, and
	// either User and Candidates or why the user is unknown. If quiet is set, it must not prompt.
	// The Choice is nil for a ProxyCommand that `connect` will refuse with its own error.
	LookUp func(ctx context.Context, command openssh.ProxyCommand, quiet bool) (*Choice, error)
	// Report shows the user an error.
	Report func(error)
}

// Choose finds the user for our parent, ssh, and leaves it where ssh and `connect` will look. ssh carries on
// whatever our exit status, so after a failure it is left to `connect` to end the login.
func Choose(ctx context.Context, request Request) {
	choices.Remove()
	lines := request.commandLines()
	// No login follows `ssh -G`, and whoever asks for settings expects neither questions nor errors.
	quiet := lines[0].Has('G')
	choice, err := request.choose(ctx, lines, quiet)
	if choice == nil || quiet && (err != nil || choice.User == noUser) {
		return
	}
	choice.LocalUser = request.Destination.User
	if err != nil {
		choice.User, choice.Refused = choice.LocalUser, true
		request.Report(err)
	}
	saveErr := choices.Save(*choice)
	if saveErr == nil || quiet {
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

// choose finds the user, and writes the file that gives it to ssh. The choice is nil if no user is needed.
func (r Request) choose(ctx context.Context, lines []openssh.CommandLine, quiet bool) (choice *Choice, err error) {
	switch command, needsUser, err := r.proxyCommand(ctx, lines); {
	case err != nil:
		choice = &Choice{Problem: fmt.Sprintf("cannot tell the user of %s: %v", r.Alias, err)}
	case !needsUser:
		return nil, nil
	default:
		if choice, err = r.LookUp(ctx, command, quiet); choice == nil || err != nil {
			return choice, err
		}
	}
	choice.User = cmp.Or(choice.User, noUser)
	if err = r.writeUserFile(ctx, choice.User); err != nil && choice.Problem != "" {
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

// proxyCommand asks ssh which one it will run, so that the user is looked up just where connect will look.
// No user is needed if one is stated after all, or if ssh will go through a proxy or a wrapper of the user's own.
func (r Request) proxyCommand(
	ctx context.Context, lines []openssh.CommandLine,
) (command openssh.ProxyCommand, needsUser bool, err error) {
	ssh, err := openssh.Find(ctx)
	if parent, _, found := openssh.Parent(); err != nil && found {
		ssh.Path = parent.Path // It is not on PATH.
	} else if err != nil {
		return command, false, err
	}
	var stated openssh.Settings
	for _, line := range lines {
		if stated, err = ssh.StatedSettings(ctx, line); err == nil {
			break
		}
	}
	if err != nil {
		return command, false, err
	}
	command, isOurs := openssh.ParseProxyCommand(stated.Get("proxycommand"), openssh.Tokens{
		Host: openssh.ForProxyCommand(r.Destination.Host), Alias: r.Alias, User: r.Destination.User, Port: target.SSHPort,
	})
	if !isOurs || command.IsWrapped() || stated.Get("user") != "" {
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
