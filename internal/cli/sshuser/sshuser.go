// Package sshuser gives plain ssh the machine's own user, where no user is stated.
package sshuser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/ancestry"
	"github.com/ssm-proxy/ssm-proxy/internal/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/store"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Request comes from an ssh that is reading its configuration.
type Request struct {
	// Destination has the local user, which is ssh's own default.
	Destination target.Destination
	Query       target.Query
	Alias       string // the host as it was typed
	SSHConfig   string // empty for ssh's own
	UserFiles   string // the folder that ssh includes next
	// Arguments are this command's own.
	Arguments []string
}

// Choose finds the user for our parent, ssh, and leaves it where ssh and `connect` will look.
func Choose(ctx context.Context, env *cli.Env, request Request) error {
	forgetChoice()
	lines := request.commandLines(ctx)
	if !request.needsUser(ctx, lines) {
		return nil
	}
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
	query, host := request.Query, request.Query.Word
	choice := Choice{User: local, LocalUser: local, Question: question(env.Options, host)}
	failed := func(err error) error { return env.FailedOn("cannot connect to "+host, query, err) }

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
	parent, _ := ancestry.Parent(ctx)
	if len(parent.Arguments) == 0 || filepath.Base(parent.Arguments[0]) != "ssh" {
		return
	}
	if ssh, err := os.FindProcess(parent.ID); err == nil {
		_ = ssh.Signal(syscall.SIGTERM) // It may have gone.
	}
}

// needsUser is false if a user is stated after all, or if ssh will go through a proxy of the user's own.
func (r Request) needsUser(ctx context.Context, lines []openssh.CommandLine) bool {
	ssh, err := openssh.Find(ctx)
	if err != nil {
		return true // The ssh that runs us is not on PATH, so there is nobody to ask.
	}
	for _, line := range lines {
		settings, err := ssh.StatedSettings(ctx, line)
		if err != nil {
			continue
		}
		proxy := openssh.Words(strings.ReplaceAll(settings.Get("proxycommand"), "%%", "%"))
		sameWay := slices.Contains(proxy, "connect") && slices.Equal(scopeWords(proxy), scopeWords(r.Arguments))
		return sameWay && settings.Get("user") == ""
	}
	return true
}

// scopeWords returns the words of a command that choose an account or a region.
func scopeWords(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		return !strings.HasPrefix(word, "--profile") && !strings.HasPrefix(word, "--region") &&
			!strings.HasPrefix(word, "AWS_")
	})
}

// commandLines returns ssh's own, if that can be read, and then the least that is known of it.
func (r Request) commandLines(ctx context.Context) []openssh.CommandLine {
	least := openssh.CommandLine{Destination: r.Alias}
	if r.SSHConfig != "" {
		least.Before = []string{"-F", r.SSHConfig}
	}
	parent, _ := ancestry.Parent(ctx)
	if len(parent.Arguments) == 0 {
		return []openssh.CommandLine{least}
	}
	line, err := openssh.ParseCommandLine(parent.Arguments[1:], func([]string) int { return 0 })
	if err != nil || !strings.HasSuffix("@"+line.Destination, "@"+r.Alias) {
		return []openssh.CommandLine{least}
	}
	return []openssh.CommandLine{line, least}
}

// writeUserFile also removes the files that no ssh can still be about to read.
func (r Request) writeUserFile(ctx context.Context, state store.Dir, user string) error {
	program, err := openssh.Program()
	if err != nil {
		return err
	}
	dir := store.Dir(r.UserFiles)
	if rest, ok := strings.CutPrefix(r.UserFiles, "~/"); ok {
		home, _ := os.UserHomeDir() // An Include starts from this one, and not from the password database's.
		dir = store.Dir(filepath.Join(home, rest))
	}
	ctx, cancel := context.WithTimeout(ctx, filesLockTimeout)
	defer cancel()
	defer state.Lock(ctx, "users")()
	dir.Sweep(choiceLife)

	content := openssh.UserFile(program, r.Destination.Host, r.Destination.User, user)
	path := dir.Path(store.Name(content) + openssh.UserFileEnding)
	if os.Chtimes(path, time.Time{}, time.Now()) == nil {
		return nil // An ssh that is listing the folder could miss a file that is being replaced.
	}
	err = os.MkdirAll(string(dir), 0o700)
	if err == nil {
		// A file that a crash had damaged would stop ssh for every host.
		err = store.WriteFile(path, []byte(content), store.WriteOptions{Durable: true})
	}
	if err != nil {
		return &hint.Error{
			Problem: fmt.Sprintf("ssh cannot be told that its user is %s: %v", user, err),
			Hint:    fmt.Sprintf("Write %s@%s, or make that folder writable.", user, r.Alias),
		}
	}
	return nil
}
