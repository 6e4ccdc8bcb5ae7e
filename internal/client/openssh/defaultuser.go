package openssh

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A command that Match runs can tell ssh nothing but its exit status. So a default user takes two steps:
//
//  1. ChooseUser runs a command that finds the user, and writes a UserFile for that name into a folder.
//  2. An Include of that folder follows, which ssh expands only when it gets there. Each file asks
//     whether its name was chosen for this very ssh, since others may be logging in at the same time.

// OnlyAsking is a variable that is set for an ssh which is asked for its settings. No user is chosen for it.
const OnlyAsking = "SSM_PROXY_ONLY_ASKING"

// UserFileEnding ends the name of each UserFile.
const UserFileEnding = ".conf"

// ChoosesUsers reports whether this ssh can be given a default user. On Windows a shell stays
// between ssh and the commands of Match, which then cannot tell which ssh they serve.
func (ssh Installation) ChoosesUsers() bool { return ssh.OS != "windows" }

// ChooseUser returns the criterion of Match that takes the first step. Until a user is stated,
// ssh gives the local one for %r, so a login as any other starts no program of ours.
func ChooseUser(program string, flags []string) string {
	// Each command goes to the user's own shell. Nushell has no &&, and takes a bare = for an assignment.
	return fmt.Sprintf(`exec "test '%%r' '=' '%%u'" exec "%s '--alias=%%n' '%%r@%%h'"`, defaultUserCommand(program, flags))
}

// IsChooseUser reports whether a line takes the first step.
func IsChooseUser(line Directive) bool {
	return line.Name == "match" && strings.Contains(strings.Join(line.Words, " "), " default-user ")
}

// UserFile returns the second step for one host. The user's name must be plain.
func UserFile(program, host, localUser, user string) string {
	return fmt.Sprintf("%s\n%s host %s user %s exec \"%s\"\n    User %s\n", InertHost, Match,
		patternFor(host), patternFor(localUser), defaultUserCommand(program, []string{"--chose=" + user}), user)
}

// defaultUserCommand replaces the shell, so that its parent is ssh.
func defaultUserCommand(program string, flags []string) string {
	words := slices.Concat([]string{"exec", program, "default-user"}, flags)
	for i, word := range words {
		words[i] = quoteInMatch(word)
	}
	return strings.Join(words, " ")
}

// quoteInMatch quotes a word for the shell, without the characters that one version of
// ssh or another would take for its own inside Match's double quotes.
func quoteInMatch(word string) string {
	if safetext.IsPlainWord(word) && word[0] != '~' {
		return word
	}
	var pairs []string
	for _, character := range `"'\#` {
		pairs = append(pairs, string(character), fmt.Sprintf(`'$(printf '\%03o')'`, character))
	}
	return escapeTokens("'" + strings.NewReplacer(pairs...).Replace(word) + "'")
}

var notInPattern = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// patternFor returns a pattern that matches a text, and that needs no quotes.
func patternFor(text string) string { return notInPattern.ReplaceAllString(text, "*") }
