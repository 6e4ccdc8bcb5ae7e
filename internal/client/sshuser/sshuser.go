// Package sshuser gives plain ssh the machine's own user, where no user is stated.
package sshuser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/process"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Request comes from an ssh that is reading its configuration.
type Request struct {
	// Destination has the local user, which is ssh's own default.
	Destination target.Destination
	Alias       string // the host as it was typed
	SSHConfig   string // empty for ssh's own
	UserFiles   string // the folder that ssh includes next

	query   target.Query
	unasked error // why ssh could not say which ProxyCommand it will run
}

// Choose finds the user for our parent, ssh, and leaves it where ssh and `connect` will look.
func Choose(ctx context.Context, request Request) error {
	forgetChoice()
	lines := request.commandLines(ctx)
	connect, needsUser, err := request.follow(ctx, lines)
	if !needsUser {
		return nil
	}
	var chosen settings.Settings
	if err == nil {
		cli.SuggestVariablesFor(connect.Flags)
		destination := target.Destination{Host: connect.Destination.Host}
		if chosen, err = cli.NewSources(connect.Flags).Settings(ctx, settings.ForSSH, destination); err != nil {
			return cli.ErrReported // connect fails alike, and says why.
		}
	} else {
		chosen.Options = settings.Defaults()
	}
	request.query, request.unasked = chosen.Query, err
	env := cli.New(chosen.Options)

	if lines[0].Has('G') {
		// No login follows, and whoever asks for settings expects neither questions nor errors.
		if choice, err := choose(ctx, env.Quiet(), request); err == nil && choice.User != noUser {
			_ = choice.save()
		}
		return nil
	}
	// ssh carries on whatever we return, so it is left to `connect` to end the login.
	choice, err := choose(ctx, env, request)
	choice.Refused = err != nil
	if saveErr := choice.save(); saveErr != nil {
		cli.Report(cmp.Or[error](err, &hint.Error{
			Problem: fmt.Sprintf("ssh cannot be told which user to log in as: %v", saveErr),
			Hint:    "Write USER@TARGET, or set SSM_PROXY_STATE_DIR to a folder that you can write.",
		}))
		stopSSH(ctx)
		return cli.ErrReported
	}
	return err
}

// choose finds the machine and its user, and writes the file that gives ssh that user.
func choose(ctx context.Context, env *cli.Env, request Request) (Choice, error) {
	local := request.Destination.User
	query, host := request.query, request.query.Word
	choice := Choice{User: local, LocalUser: local, Question: question(env.Options, host)}
	failed := func(err error) error { return env.FailedOn("cannot connect to "+host, query, err) }

	if request.unasked != nil {
		choice.User, choice.IsDefault = noUser, true
		choice.Problem = "cannot tell the user of " + request.Alias + ": " + cli.Explain(request.unasked).Problem
		return choice, request.writeUserFile(ctx, env.State, noUser)
	}
	candidates, err := env.Candidates(ctx, query)
	if err != nil {
		return choice, failed(err)
	}
	user, candidates, unknown := env.UserOfFirst(ctx, candidates)
	if unknown != nil {
		explained := cli.Explain(failed(unknown))
		user, choice.Problem, choice.Hint = noUser, explained.Problem, explained.Hint
	}
	if err := request.writeUserFile(ctx, env.State, user); err != nil {
		return choice, failed(cmp.Or(unknown, err))
	}
	choice.User, choice.IsDefault = user, true
	choice.Candidates = candidates[:min(len(candidates), cli.MaxTries)]
	return choice, nil
}

// stopSSH ends the ssh that runs us. With no record for `connect` to read, nothing else keeps it from logging in
// under the local user's name.
func stopSSH(ctx context.Context) {
	parent := process.ParentArguments()
	if len(parent) == 0 || filepath.Base(parent[0]) != "ssh" {
		return
	}
	if ssh, err := os.FindProcess(os.Getppid()); err == nil {
		_ = ssh.Signal(syscall.SIGTERM) // It may have gone.
	}
}

// follow asks ssh which ProxyCommand it will run, so that the user is looked up just where connect will look.
// No user is needed if one is stated after all, or if ssh will go through a proxy or a wrapper of the user's own.
func (r Request) follow(
	ctx context.Context, lines []openssh.CommandLine,
) (connect settings.Connect, needsUser bool, err error) {
	ssh, err := openssh.Find(ctx)
	if parent, _, found := openssh.Parent(ctx); err != nil && found {
		ssh.Path = parent.Path // It is not on PATH.
	} else if err != nil {
		return connect, true, err
	}
	var stated openssh.Settings
	for _, line := range lines {
		if stated, err = ssh.StatedSettings(ctx, line); err == nil {
			break
		}
	}
	if err != nil {
		return connect, true, err
	}
	command, isOurs := openssh.ParseProxyCommand(stated.Get("proxycommand"), openssh.Tokens{
		Host: openssh.ForProxyCommand(r.Destination.Host), Alias: r.Alias, User: r.Destination.User, Port: target.SSHPort,
	})
	if !isOurs || command.IsWrapped() || stated.Get("user") != "" {
		return connect, false, nil
	}
	if connect, err = settings.ParseConnect(command); err != nil {
		return connect, false, nil // connect fails alike, and says why.
	}
	return connect, true, command.Adopt()
}

// commandLines returns ssh's own, if that can be read, and then the least that is known of it.
func (r Request) commandLines(ctx context.Context) []openssh.CommandLine {
	least := openssh.CommandLine{Destination: r.Alias}
	if r.SSHConfig != "" {
		least.Before = []string{"-F", r.SSHConfig}
	}
	parent := process.ParentArguments()
	if len(parent) == 0 {
		return []openssh.CommandLine{least}
	}
	line, err := openssh.ParseCommandLine(parent[1:], func([]string) int { return 0 })
	if err != nil || !strings.HasSuffix("@"+line.Destination, "@"+r.Alias) {
		return []openssh.CommandLine{least}
	}
	return []openssh.CommandLine{line, least}
}

// writeUserFile also removes the files that no ssh can still be about to read.
func (r Request) writeUserFile(ctx context.Context, state statedir.Dir, user string) error {
	program, err := openssh.Program()
	if err != nil {
		return err
	}
	dir := statedir.Dir(r.UserFiles)
	if rest, ok := strings.CutPrefix(r.UserFiles, "~/"); ok {
		home, _ := os.UserHomeDir() // An Include starts from this one, and not from the password database's.
		dir = statedir.Dir(filepath.Join(home, rest))
	}
	ctx, cancel := context.WithTimeout(ctx, filesLockTimeout)
	defer cancel()
	defer state.Lock(ctx, "users")()
	dir.Sweep(choiceLife)

	content := openssh.UserFile(program, r.Destination.Host, r.Destination.User, user)
	path := dir.Path(statedir.Name(content) + openssh.UserFileEnding)
	if os.Chtimes(path, time.Time{}, time.Now()) == nil {
		return nil // An ssh that is listing the folder could miss a file that is being replaced.
	}
	err = os.MkdirAll(string(dir), 0o700)
	if err == nil {
		// A file that a crash had damaged would stop ssh for every host.
		err = statedir.WriteFile(path, []byte(content), statedir.WriteOptions{Durable: true})
	}
	if err != nil {
		return &hint.Error{
			Problem: fmt.Sprintf("ssh cannot be told that its user is %s: %v", user, err),
			Hint:    fmt.Sprintf("Write %s@%s, or make that folder writable.", user, r.Alias),
		}
	}
	return nil
}
