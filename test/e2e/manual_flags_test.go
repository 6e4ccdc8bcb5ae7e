package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshd"
	"github.com/ssm-proxy/ssm-proxy/test/docs"
	"github.com/ssm-proxy/ssm-proxy/test/rig"
)

// otherFlags are named alone in the manual, but are not in the help of ssm-proxy or ssm-gatewayd.
var otherFlags = []string{
	"--build-arg",        // docker
	"--to",               // ssm-bondd
	"--outlive-sessions", // ssm-bondd
}

var (
	flagInHelp    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	commandInHelp = regexp.MustCompile(`(?m)^  ([a-z][\w-]*) `)
	flagInManual  = regexp.MustCompile(`(?:^|[ \[])(--[a-z][\w-]*|-[a-zA-Z]\b)`)
	quoted        = regexp.MustCompile(`'[^']*'`)
	// An invocation ends where the shell, or a comment, takes over.
	invocation = regexp.MustCompile(`(?m)(?:^|\$ |[("']|sudo |exec |ProxyCommand )(ssm-proxy|ssm-gatewayd) ([^|#)\n]*)`)
)

// flagsByCommand maps a command, such as "ssm-proxy known-hosts forget", to the flags that its help shows.
type flagsByCommand map[string][]string

// learn adds a command and all those below it.
func (known flagsByCommand) learn(t *testing.T, program string, path ...string) {
	help, err := exec.Command(filepath.Join(rig.BinDir(t), program), append([]string{"help"}, path...)...).Output()
	if err != nil {
		t.Fatalf("%s help %s: %v", program, path, err)
	}
	var flags []string
	for _, match := range flagInHelp.FindAllStringSubmatch(string(help), -1) {
		flags = append(flags, match[1], match[2])
	}
	known[strings.Join(append([]string{program}, path...), " ")] = flags

	_, commands, _ := strings.Cut(string(help), "Commands:\n")
	commands, _, _ = strings.Cut(commands, "Flags:\n")
	for _, match := range commandInHelp.FindAllStringSubmatch(commands, -1) {
		known.learn(t, program, append(slices.Clone(path), match[1])...)
	}
}

// faults returns the words of an invocation that the program would not know.
func (known flagsByCommand) faults(program, arguments string) []string {
	arguments, _, _ = strings.Cut(arguments, " -- ")
	arguments = quoted.ReplaceAllString(arguments, "WORD")
	words := strings.Fields(arguments)
	command := program
	for _, word := range words {
		if _, exists := known[command+" "+word]; exists {
			command += " " + word
		}
	}
	if command == program && len(words) > 0 && !strings.HasPrefix(words[0], "-") {
		return words[:1]
	}
	var faults []string
	for _, match := range flagInManual.FindAllStringSubmatch(arguments, -1) {
		if !slices.Contains(known[command], match[1]) {
			faults = append(faults, match[1])
		}
	}
	return faults
}

func TestTheManualNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	t.Parallel()
	known := flagsByCommand{}
	known.learn(t, "ssm-proxy")
	known.learn(t, "ssm-gatewayd")
	rig.Same(t, strings.Join(known.faults("ssm-proxy", "list --all --undo -Z"), " "), "--undo -Z")
	rig.Same(t, strings.Join(known.faults("ssm-proxy", "lsit"), " "), "lsit")

	anywhere := slices.Clone(otherFlags)
	for _, command := range sshd.Commands() {
		command.Flags().VisitAll(func(flag *pflag.Flag) { anywhere = append(anywhere, "--"+flag.Name) })
	}
	for _, flags := range known {
		anywhere = append(anywhere, flags...)
	}
	for _, page := range docs.All(t) {
		code := page.Spans()
		for _, block := range page.Blocks {
			if block.Language != "mermaid" {
				code = append(code, strings.ReplaceAll(block.Text, "\\\n", ""))
			}
		}
		for _, match := range invocation.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
			if faults := known.faults(match[1], match[2]); len(faults) > 0 {
				t.Errorf("%s has %q in %q", page.Name, faults, match[0])
			}
		}
		for _, span := range page.Spans() {
			first, _, _ := strings.Cut(span, " ")
			if _, isCommand := known["ssm-proxy "+first]; !isCommand && !strings.HasPrefix(span, "--") {
				continue
			}
			for _, match := range flagInManual.FindAllStringSubmatch(span, -1) {
				if strings.HasPrefix(match[1], "--") && !slices.Contains(anywhere, match[1]) {
					t.Errorf("%s names the unknown flag %s", page.Name, match[1])
				}
			}
		}
	}
}
