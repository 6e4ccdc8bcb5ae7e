package compat

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/test/rig"
	"github.com/ssm-proxy/ssm-proxy/test/sandbox"
)

var (
	commandGroup = regexp.MustCompile(`Commands:\n(?:  .*\n)+`)
	commandLine  = regexp.MustCompile(`(?m)^  (\S+)`)
	// The groups are the short name, the long name, and what shows that a value must follow.
	flagLine = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( \S+)?`)
)

// commandsAndFlags lists what the help of the programs in a folder offers, one thing a line.
func commandsAndFlags(r *rig.Rig, bin string) []string {
	var lines []string
	var visit func(words ...string)
	visit = func(words ...string) {
		help := r.Command(filepath.Join(bin, words[0]), append([]string{"help"}, words[1:]...)...).OK()
		command := strings.Join(words, " ")
		lines = append(lines, command)
		for _, flag := range flagLine.FindAllStringSubmatch(help, -1) {
			lines = append(lines, describeFlag(command, flag[1], flag[2], strings.TrimSpace(flag[3]))...)
		}
		subcommands := strings.Join(commandGroup.FindAllString(help, -1), "")
		for _, subcommand := range commandLine.FindAllStringSubmatch(subcommands, -1) {
			visit(append(slices.Clone(words), subcommand[1])...)
		}
	}
	visit("ssm-proxy")
	visit("ssm-gatewayd")
	return lines
}

// describeFlag gives each choice of a value its own line, so that one may be added.
func describeFlag(command, short, long, value string) []string {
	flag := command + " " + long
	var lines []string
	switch {
	case value == "" || value == "count":
		lines = append(lines, flag)
	case strings.Contains(value, "|"):
		for choice := range strings.SplitSeq(value, "|") {
			lines = append(lines, flag+" "+choice)
		}
	default:
		lines = append(lines, flag+" VALUE")
	}
	if short != "" {
		lines = append(lines, command+" "+short+" is "+long)
	}
	return lines
}

// neverShown is in the record only because the manual named the client's -v. No manual gave it to the gateway.
const neverShown = "ssm-gatewayd -v is --version"

func TestNoCommandOrFlagHasGone(t *testing.T) {
	t.Parallel()
	r := rig.New(t, sandbox.Options{})
	offered := commandsAndFlags(r, rig.BinDir(t))
	for _, line := range recordedLines(t, "commands.txt") {
		if !slices.Contains(offered, line) && line != neverShown {
			t.Errorf("the release had: %s", line)
		}
	}
}

// checkVariables relies on setup, which writes each variable that it finds as a flag.
func checkVariables(r *rig.Rig, bin string) {
	r.Setenv("SSM_PROXY_IDENTITY", "")
	publicKey := r.Write("key.pub", rig.KeyLine(r.Key("key").PublicKey()))
	for _, line := range recordedLines(r.T, "variables.txt") {
		setting, flag, _ := strings.Cut(strings.ReplaceAll(line, "@KEY@", publicKey), " ")
		setup := r.Command(filepath.Join(bin, "ssm-proxy"), "setup", "--print", "--ssh-config", r.SSHConfig)
		if result := setup.With(setting).Run(); !strings.Contains(result.Stdout, flag) {
			r.T.Errorf("%s does not mean %s: %+v", setting, flag, result)
		}
	}
}

func TestNoVariableHasGone(t *testing.T) {
	t.Parallel()
	checkVariables(rig.New(t, sandbox.Options{}), rig.BinDir(t))
}
