package sshuser

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// FilePattern matches the user files in their folder.
	FilePattern = "*" + fileEnding
	fileEnding  = ".conf"

	// fileLife is far longer than ssh takes to read its configuration.
	fileLife = time.Minute
	// lockTimeout keeps a process that is stopped from holding up every login.
	lockTimeout = 5 * time.Second
)

// Supports reports whether an ssh can be given a default user. On Windows a shell stays
// between ssh and the commands of Match, which then cannot tell which ssh they serve.
func Supports(ssh openssh.Installation) bool { return ssh.OS != "windows" }

// FirstStep returns the Match criterion that runs [Choose]. Until a user is stated,
// ssh gives the local one for %r, so a login as any other starts no program of ours.
func FirstStep(program string, flags []string) string {
	// Each command goes to the user's own shell. Nushell has no &&, and takes a bare = for an assignment.
	return fmt.Sprintf(`exec "test '%%r' '=' '%%u'" exec "%s '--alias=%%n' '%%r@%%h'"`, defaultUserCommand(program, flags))
}

// IsFirstStep reports whether a line takes the first step.
func IsFirstStep(line openssh.Directive) bool {
	return line.Name == "match" && strings.Contains(strings.Join(line.Words, " "), " default-user ")
}

// userFile returns the second step for one host. The user's name must be plain.
func userFile(program, host, localUser, user string) string {
	return fmt.Sprintf("%s\n%s host %s user %s exec \"%s\"\n    User %s\n", openssh.InertHost, openssh.Match,
		patternFor(host), patternFor(localUser), defaultUserCommand(program, []string{"--chose=" + user}), user)
}

// defaultUserCommand replaces the shell, so that its parent is ssh.
func defaultUserCommand(program string, flags []string) string {
	words := slices.Concat([]string{"exec", program, "default-user"}, flags)
	for i, word := range words {
		words[i] = openssh.QuoteInMatch(word)
	}
	return strings.Join(words, " ")
}

var notInPattern = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// patternFor returns a pattern that matches a text, and that needs no quotes.
func patternFor(text string) string { return notInPattern.ReplaceAllString(text, "*") }

// writeFile also removes the files that no ssh can still be about to read.
func (r Request) writeFile(ctx context.Context, content, ending string) error {
	dir := statedir.Dir(r.UserFiles)
	if rest, ok := strings.CutPrefix(r.UserFiles, "~/"); ok {
		home, _ := os.UserHomeDir() // An Include starts from this one, and not from the password database's.
		dir = statedir.Dir(filepath.Join(home, rest))
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	defer statedir.Default().Lock(ctx, "users")()
	dir.Sweep(fileLife)

	path := dir.Path(statedir.Name(content) + ending)
	if os.Chtimes(path, time.Time{}, time.Now()) == nil {
		return nil // An ssh that is listing the folder could miss a file that is being replaced.
	}
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return err
	}
	// A file that a crash had damaged would stop ssh for every host.
	return statedir.WriteFile(path, []byte(content), statedir.WriteOptions{Durable: true})
}

func (r Request) writeUserFile(ctx context.Context, program, user string) error {
	err := r.writeFile(ctx, userFile(program, r.Destination.Host, r.Destination.User, user), fileEnding)
	if err != nil {
		return &hint.Error{
			Problem: fmt.Sprintf("cannot connect to %s: ssh cannot be told that its user is %s: %v", r.Alias, user, err),
			Hint:    fmt.Sprintf("Write %s@%s, or make that folder writable.", user, r.Alias),
		}
	}
	return nil
}

// RemoveFiles deletes the user files in a folder, and the folder if it is then empty.
func RemoveFiles(dir string) {
	files, _ := fs.Glob(os.DirFS(dir), FilePattern)
	sockets, _ := fs.Glob(os.DirFS(dir), SocketFilePattern)
	for _, file := range append(files, sockets...) {
		_ = os.Remove(filepath.Join(dir, file))
	}
	_ = os.Remove(dir)
}
