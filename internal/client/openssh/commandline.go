package openssh

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A CommandLine is ssh's arguments: options may stand on both sides of the destination,
// and all from the next other word on is the remote command.
type CommandLine struct {
	Before      []string
	Destination string
	After       []string
	Command     []string
}

// CommandLineFor returns the plainest command line for a destination. config is empty for ssh's own.
func CommandLineFor(config, destination string) CommandLine {
	if config == "" {
		return CommandLine{Destination: destination}
	}
	return CommandLine{Before: []string{"-F", config}, Destination: destination}
}

// lettersWithValue are ssh's options that take a value.
const lettersWithValue = "BDEFIJLOPQRSWbceilmopw"

// ParseCommandLine splits ssh's arguments. Before the destination it offers each option
// to claim, if that is not nil, which returns how many words it takes for itself.
func ParseCommandLine(words []string, claim func(words []string) int) (line CommandLine, err error) {
	line.Before, words, err = takeOptions(words, claim)
	ended := len(words) > 0 && words[0] == "--"
	if ended {
		words = words[1:]
	}
	if err != nil || len(words) == 0 {
		return line, err
	}
	line.Destination, words = words[0], words[1:]
	if !ended {
		line.After, words, err = takeOptions(words, nil)
		if len(words) > 0 && words[0] == "--" {
			words = words[1:]
		}
	}
	line.Command = words
	line.unwrapURI()
	return line, err
}

func takeOptions(words []string, claim func([]string) int) (options, rest []string, err error) {
	for len(words) > 0 && len(words[0]) > 1 && words[0][0] == '-' && words[0] != "--" {
		if claim != nil {
			if claimed := claim(words); claimed > 0 {
				words = words[claimed:]
				continue
			}
		}
		if strings.HasPrefix(words[0], "--") {
			name, _, _ := strings.Cut(words[0], "=")
			return nil, nil, fmt.Errorf("ssh has no option %s; ssm-proxy's flags go before the target", name)
		}
		// The value is the rest of the word, or if the letter is the last, the next word.
		count := 1
		if strings.IndexAny(words[0], lettersWithValue) == len(words[0])-1 {
			count = 2
		}
		if count > len(words) {
			return nil, nil, fmt.Errorf("ssh's option %s needs a value", words[0])
		}
		options = append(options, words[:count]...)
		words = words[count:]
	}
	return options, words, nil
}

// Value returns the last value that is given for an option, or "".
func (l CommandLine) Value(letter byte) string { return l.byLetter()[letter] }

// Has reports whether an option is given.
func (l CommandLine) Has(letter byte) bool {
	_, given := l.byLetter()[letter]
	return given
}

var controlPathOption = regexp.MustCompile(`(?i)^(?:-\w*o)?\s*controlpath[\s=]+(.*)`)

// ControlPath returns the one that is given, before ssh expands it, or "".
func (l CommandLine) ControlPath() string {
	if l.Has('S') {
		return l.Value('S')
	}
	for _, word := range slices.Concat(l.Before, l.After) {
		if found := controlPathOption.FindStringSubmatch(word); found != nil {
			return found[1]
		}
	}
	return ""
}

func (l CommandLine) byLetter() map[byte]string {
	options := map[byte]string{}
	words := slices.Concat(l.Before, l.After)
	for i := 0; i < len(words); i++ {
		letters := words[i][1:]
		for letters != "" && strings.IndexByte(lettersWithValue, letters[0]) < 0 {
			options[letters[0]] = ""
			letters = letters[1:]
		}
		if len(letters) > 1 {
			options[letters[0]] = letters[1:]
		} else if len(letters) == 1 && i+1 < len(words) {
			i++
			options[letters[0]] = words[i]
		}
	}
	return options
}

// unwrapURI reads a destination of the form ssh://USER@HOST:PORT.
func (l *CommandLine) unwrapURI() {
	uri, err := url.Parse(l.Destination)
	if err != nil || uri.Scheme != "ssh" || uri.Hostname() == "" {
		return
	}
	l.Destination = uri.Hostname()
	if user := uri.User.Username(); user != "" {
		l.Destination = user + "@" + l.Destination
	}
	if uri.Port() != "" {
		l.Before = append(l.Before, "-p", uri.Port())
	}
}
