package openssh

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// An Option is one line of ssh_config.
type Option struct {
	Name, Value string
}

// A Route is how ssh gets to instances through this program.
type Route struct {
	Flags         []string      `json:"flags"`    // for connect
	Identity      string        `json:"identity"` // may start with ~/
	DefaultKeys   bool          `json:"default_keys"`
	ResumeTimeout time.Duration `json:"resume_timeout_ns"`
}

// Options spells the route out for one installation of ssh and of this program.
func (r Route) Options(ssh Installation, program string) []Option {
	if ssh.OS == "windows" {
		program = strings.ReplaceAll(program, `\`, "/")
	}
	options := []Option{{"ProxyCommand", proxyCommand(ssh.OS, program, append([]string{"connect"}, r.Flags...))}}
	if ssh.AtLeast(8, 5) {
		// Here ssh expands no % in the program's path.
		options = append(options, Option{"KnownHostsCommand", QuoteArgument(program) + " known-hosts lookup %I %H %t %K"})
	}
	return slices.Concat(options, identities(r.Identity, r.DefaultKeys), tuning(r.ResumeTimeout))
}

const aliveInterval = 30 * time.Second

// tuning suits ssh to a slow link that may be away for resumeTimeout.
func tuning(resumeTimeout time.Duration) []Option {
	// Two minutes more, to notice the loss and to catch up after it.
	patience := resumeTimeout + 2*time.Minute
	return []Option{
		{"ServerAliveInterval", fmt.Sprint(aliveInterval.Seconds())},
		{"ServerAliveCountMax", fmt.Sprint(int64((patience + aliveInterval - 1) / aliveInterval))},
		{"Compression", "yes"},
	}
}

// identities offers the given key first, then those of the user's default keys that
// exist, which IdentitiesOnly would otherwise hide. Without IdentitiesOnly a full
// agent uses up sshd's tries.
func identities(first string, withDefaults bool) []Option {
	options := []Option{{"IdentityFile", QuoteArgument(strings.ReplaceAll(first, "%", "%%"))}}
	for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa", "id_ed25519_sk", "id_ecdsa_sk"} {
		if withDefaults && Exists("~/.ssh/"+name) {
			options = append(options, Option{"IdentityFile", "~/.ssh/" + name})
		}
	}
	return append(options, Option{"IdentitiesOnly", "yes"})
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./~:@+,=-]+$`)

// QuoteArgument quotes text for an option that ssh splits into words itself.
func QuoteArgument(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// QuoteShell quotes text as one word for a POSIX shell.
func QuoteShell(text string) string { return `'` + strings.ReplaceAll(text, `'`, `'\''`) + `'` }

// proxyCommand runs program with arguments, then the user, host and port. ssh pastes
// those in as they are and hands the result to a shell, except on Windows.
func proxyCommand(goos, program string, arguments []string) string {
	quote := QuoteShell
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
