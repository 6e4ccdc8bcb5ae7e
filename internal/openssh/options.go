package openssh

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// An Option is one line of ssh_config.
type Option struct {
	Name, Value string
}

const aliveInterval = 30 * time.Second

// Tuning suits ssh to a slow link that may be away for resumeTimeout.
func Tuning(resumeTimeout time.Duration) []Option {
	// Two minutes more, to notice the loss and to catch up after it.
	patience := resumeTimeout + 2*time.Minute
	return []Option{
		{"ServerAliveInterval", fmt.Sprint(aliveInterval.Seconds())},
		{"ServerAliveCountMax", fmt.Sprint(int64((patience + aliveInterval - 1) / aliveInterval))},
		{"Compression", "yes"},
	}
}

// Identities offers the given key first, then the user's default keys, which
// IdentitiesOnly would otherwise hide. Without IdentitiesOnly a full agent uses up
// sshd's tries.
func Identities(paths ...string) []Option {
	var options []Option
	for _, path := range append(paths, "~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa") {
		options = append(options, Option{"IdentityFile", QuoteArgument(path)})
	}
	return append(options, Option{"IdentitiesOnly", "yes"})
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./~:@+,-]+$`)

// QuoteArgument quotes text for an option that ssh splits into words itself.
func QuoteArgument(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + strings.NewReplacer(`%`, `%%`, `\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// ProxyCommand runs program with arguments, then the user, host and port. ssh pastes
// those in as they are and hands the result to a shell, except on Windows.
func ProxyCommand(program string, arguments ...string) Option {
	return Option{"ProxyCommand", proxyCommand(runtime.GOOS, program, arguments)}
}

func proxyCommand(goos, program string, arguments []string) string {
	quote := func(word string) string { return `'` + strings.ReplaceAll(word, `'`, `'\''`) + `'` }
	if goos == "windows" {
		quote = func(word string) string { return `"` + strings.ReplaceAll(word, `"`, `\"`) + `"` }
	}
	escape := strings.NewReplacer("%", "%%").Replace
	words := []string{escape(quote(program))}
	for _, argument := range arguments {
		if !plainWord.MatchString(argument) {
			argument = escape(quote(argument))
		}
		words = append(words, argument)
	}
	return strings.Join(append(words, quote("%r@%h"), "%p"), " ")
}
