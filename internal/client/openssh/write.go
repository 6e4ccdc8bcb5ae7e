package openssh

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Many programs read ssh's configuration with a library that gives up on the whole of it at any Match, even in an
// included file. ssh takes a keyword in quotes, and they take that for an unknown option. So our files spell it
// Match, and begin with InertHost, which keeps those programs from giving our options to any host.
const (
	Match     = `"Match"`
	InertHost = "Host ssm-proxy.invalid"
)

// A ConfigWriter builds a file that one version of ssh will read as it is meant.
type ConfigWriter struct {
	SSH Installation

	text strings.Builder
	err  error
}

// Line adds a line, or keeps the reason why ssh would misread it.
func (w *ConfigWriter) Line(line string) {
	w.text.WriteString(line + "\n")
	trimmed := strings.TrimSpace(line)
	name, value, _ := strings.Cut(trimmed, " ")
	problem := ""
	switch {
	case strings.ContainsFunc(line, unicode.IsControl):
		w.err = fmt.Errorf("%s cannot hold a control character: %q", name, value)
	case len(line) > w.SSH.LongestLine():
		problem = fmt.Sprintf("reads lines of at most %d bytes, and our %s has %d", w.SSH.LongestLine(), name, len(line))
	case w.SSH.AtLeast(8, 5) && !w.SSH.AtLeast(8, 7) && name != "#" && name != "Host" && strings.Contains(value, "#"):
		problem = fmt.Sprintf("cuts a line at #, even in quotes, and our %s has one", name)
	}
	if problem != "" {
		w.err = &hint.Error{Problem: w.SSH.String() + " " + problem, Hint: "Change the flag or the path, or upgrade ssh."}
	}
}

// Block adds an empty line, a Host or a Match, and its options.
func (w *ConfigWriter) Block(header string, options ...Option) {
	w.Line("")
	w.Line(header)
	for _, option := range options {
		w.Line("    " + option.Name + " " + option.Value)
	}
}

// Text returns the file.
func (w *ConfigWriter) Text() (string, error) { return w.text.String(), w.err }

// LongestLine is the most that this ssh reads as one line, without its end.
func (ssh Installation) LongestLine() int {
	switch {
	case ssh.AtLeast(7, 8):
		return 1 << 30
	case ssh.AtLeast(7, 5):
		return 4093
	}
	return 1022
}
