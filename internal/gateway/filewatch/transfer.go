package filewatch

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// Transfer returns "sftp", "scp", "rsync" or "git" for a session that does nothing but serve that program, and
// otherwise nothing. Such a session is not recorded, so this reads the whole command, and says no when in doubt.
func Transfer(command string, isSubsystem bool) string {
	if isSubsystem {
		if command == "sftp" {
			return "sftp"
		}
		return ""
	}
	words, ok := plainWords(command)
	if !ok {
		return ""
	}
	for _, sudo := range [][]string{{"sudo", "-n"}, {"sudo"}} {
		if len(words) > len(sudo) && slices.Equal(words[:len(sudo)], sudo) {
			words = words[len(sudo):]
		}
	}
	folder, program := path.Split(words[0])
	arguments := words[1:]
	if !slices.Contains(systemFolders, folder) {
		return ""
	}
	switch {
	case program == "sftp-server" && len(arguments) == 0:
		return "sftp"
	case program == "scp" && servesSCP(arguments):
		return "scp"
	case program == "rsync" && servesRsync(arguments):
		return "rsync"
	case program == "git" && len(arguments) > 0 && servesGit(arguments[0], arguments[1:]):
		return "git"
	case strings.HasPrefix(program, "git-") && servesGit(program[len("git-"):], arguments):
		return "git"
	}
	return ""
}

// systemFolders are those in which a user cannot put a program of their own. The empty one stands for PATH.
var systemFolders = []string{
	"", "/bin/", "/usr/bin/", "/usr/local/bin/",
	"/usr/lib/", "/usr/lib/openssh/", "/usr/lib/ssh/", "/usr/libexec/", "/usr/libexec/openssh/",
}

// plainCommand is one simple command in each of the shells that sshd may start, which differ in how they quote. So
// nothing that could begin a second command is allowed even between quotes, and no backslash is allowed there.
var plainCommand = regexp.MustCompile(`^(?:` + plain + `|\\(?:` + plain + `|[()'"#!])|'(?:` + plain + `|[()"#])*')+$`)

const plain = "[^\\x00-\\x1f\\x7f;&|<>$`%^()'\"#!\\\\]"

func plainWords(command string) ([]string, bool) {
	if !plainCommand.MatchString(command) {
		return nil, false
	}
	words, ok := safetext.SplitWords(command)
	return words, ok && len(words) > 0
}

// arePaths is false for a word that is an option, or that a shell's braces could make one.
func arePaths(words []string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return strings.IndexAny(word, "-{") == 0 })
}

var scpFlags = regexp.MustCompile(`^-[dfpqrtv]+$`)

func servesSCP(arguments []string) bool {
	_, isServer := scpOperation(arguments)
	for len(arguments) > 0 && scpFlags.MatchString(arguments[0]) {
		arguments = arguments[1:]
	}
	return isServer && len(arguments) > 0 && (arguments[0] == "--" || arePaths(arguments))
}

func servesGit(service string, arguments []string) bool {
	return slices.Contains([]string{"upload-pack", "receive-pack", "upload-archive"}, service) &&
		len(arguments) == 1 && arePaths(arguments)
}

// rsyncFlags are single letters, and then the client's capabilities after an e. They lack s, with which further
// options come in the stream.
var rsyncFlags = regexp.MustCompile(`^-([0148ACDEHIJKLNORSUWXbcdgiklmnopqrtuvxyz]*(e\d*\.\w*)?|B\d+)$`)

// rsyncOptions are those that a client passes to the server. None starts a program, as --daemon could.
var rsyncOptions = strings.Fields(`
	append backup-dir bwlimit checksum-choice checksum-seed compare-dest compress-choice compress-level copy-dest
	copy-unsafe-links debug delay-updates delete delete-after delete-before delete-delay delete-during delete-excluded
	delete-missing-args existing fake-super files-from force from0 fsync groupmap iconv ignore-errors ignore-existing
	ignore-missing-args info inplace link-dest list-only log-format max-alloc max-delete max-size min-size mkpath
	modify-window new-compress no-implied-dirs no-r no-relative no-specials no-W numeric-ids old-compress
	only-write-batch open-noatime partial partial-dir preallocate remove-sent-files remove-source-files safe-links
	sender size-only skip-compress specials stats suffix super temp-dir timeout use-qsort usermap`)

// servesRsync holds every word to the list of options if rsync could take it for one, wherever it stands.
func servesRsync(arguments []string) bool {
	isUnknown := func(word string) bool {
		if option, isLong := strings.CutPrefix(word, "--"); isLong {
			name, _, _ := strings.Cut(option, "=")
			return !slices.Contains(rsyncOptions, name)
		}
		// A pattern could match a file that is named like an option.
		return strings.IndexAny(word, "-{*?[") == 0 && !rsyncFlags.MatchString(word)
	}
	return len(arguments) > 0 && arguments[0] == "--server" && !slices.ContainsFunc(arguments[1:], isUnknown)
}

var shells = []string{
	"sh", "ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "nu", "tcsh", "zsh", "pwsh", "powershell", "cmd", "su",
	"$SHELL", "$0",
}

// runsInput finds a shell that is told to run what it reads.
var runsInput = regexp.MustCompile(
	`(^|[\s;&|(/'"])((\.|source)\s+/dev/(stdin|fd/0)\b|(eval|\w*sh\s+-\w*c)\s+"?(\$\(cat\s*-?\)|` + "`cat`))")

// ReadsCommands reports whether a command starts a shell that takes its commands from its input, as bash -s and
// sudo -i do. It knows the usual forms. Another program may do the same.
func ReadsCommands(command string) bool {
	for simple := range strings.FieldsFuncSeq(command, func(r rune) bool { return strings.ContainsRune(";&|()\n", r) }) {
		words := strings.FieldsFunc(simple, func(r rune) bool { return strings.ContainsRune(" \t'\"", r) })
		for i := len(words) - 1; i >= 0; i-- {
			program := strings.TrimSuffix(path.Base(words[i]), ".exe")
			if program == "sudo" && slices.ContainsFunc(words[i:], isSudoShell) && !hasOperand(words[i+1:], "ugp") {
				return true
			}
			if slices.Contains(shells, program) {
				if !hasCommand(program, words[i+1:]) {
					return true
				}
				break
			}
		}
	}
	return runsInput.MatchString(command)
}

func isShortFlag(word, letters string) bool {
	return len(word) > 1 && word[0] == '-' && word[1] != '-' && strings.ContainsAny(word, letters)
}

func isSudoShell(word string) bool {
	return isShortFlag(word, "is") || word == "--login" || word == "--shell"
}

// hasOperand reports whether any word is neither an option, the value of one with some letter, nor a redirection.
func hasOperand(words []string, takeValues string) bool {
	for i, word := range words {
		isValue := i > 0 && isShortFlag(words[i-1], takeValues)
		if !isValue && !strings.HasPrefix(word, "-") && !strings.Contains(word, ">") && word != "/dev/stdin" {
			return true
		}
	}
	return false
}

// hasCommand reports whether a shell's arguments give it a command or a script.
func hasCommand(shell string, arguments []string) bool {
	has := func(letter string) bool {
		return slices.ContainsFunc(arguments, func(word string) bool { return isShortFlag(word, letter) })
	}
	if shell == "su" {
		return has("c") || slices.Contains(arguments, "--command")
	}
	return (has("c") || !has("s")) && hasOperand(arguments, "oO")
}
