package openssh

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A ProxyCommand is one that runs `connect`, taken apart.
type ProxyCommand struct {
	Environment []string // NAME=value
	Words       []string // the program, then any wrapper's arguments, then ours
}

// Tokens are what ssh puts in place of %h, %n, %r and %p.
type Tokens struct {
	Host, Alias, User string
	Port              int
}

var assignment = regexp.MustCompile(`^\w+=`)

// ParseProxyCommand reports false for a command that is not ours.
func ParseProxyCommand(line string, tokens Tokens) (command ProxyCommand, isOurs bool) {
	words := Words(line)
	if len(words) == 3 && words[1] == "-c" {
		words = Words(words[2]) // as in sh -c "..."
	}
	expand := strings.NewReplacer(
		"%%", "%", "%h", tokens.Host, "%n", tokens.Alias, "%r", tokens.User, "%p", strconv.Itoa(tokens.Port))
	for i, word := range words {
		words[i] = expand.Replace(word)
	}
	for len(words) > 0 && (words[0] == "exec" || filepath.Base(words[0]) == "env" || assignment.MatchString(words[0])) {
		if assignment.MatchString(words[0]) {
			command.Environment = append(command.Environment, words[0])
		}
		words = words[1:]
	}
	command.Words = words
	connect := slices.Index(words, "connect")
	// Other programs have a connect too. A copy of ours under another name still has our flags or our form.
	return command, connect > 0 && (command.program() >= 0 || strings.Contains(line, "%r@%h"))
}

// program returns the position of ssm-proxy among the words, or -1.
func (c ProxyCommand) program() int {
	return slices.IndexFunc(c.Words[:slices.Index(c.Words, "connect")], func(word string) bool {
		return strings.HasPrefix(filepath.Base(word), "ssm-proxy")
	})
}

// Arguments returns those that are ours, as opposed to a wrapper's.
func (c ProxyCommand) Arguments() []string { return c.Words[max(c.program(), 0)+1:] }

// IsWrapped reports whether another program stands between ssh and ours.
func (c ProxyCommand) IsWrapped() bool { return c.program() > 0 }

// Adopt gives this process the variables that the command sets.
func (c ProxyCommand) Adopt() error {
	for _, setting := range c.Environment {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}
