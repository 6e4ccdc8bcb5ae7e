package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/sshd"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newRemoteRoot() *cobra.Command { return operate.RemoteRoot(sshd.Commands()...) }

// printed returns a command's output, and any error as the user would see it.
func printed(root *cobra.Command, words ...string) string {
	var out strings.Builder
	root.SetOut(&out)
	root.SetArgs(words)
	operate.PrintError(&out, root.Execute())
	return out.String()
}

func TestEveryHelpFitsATerminalAndHasExamplesThatParse(t *testing.T) {
	tooWide := regexp.MustCompile(`.{81}`)
	for _, newRoot := range []func() *cobra.Command{newRootCommand, newRemoteRoot} {
		root := newRoot()
		invocation := regexp.MustCompile(root.CommandPath() + ` ([^>|)#\n]*)`)
		for _, cmd := range append(usage.Visible(root), root) {
			var path []string
			if cmd.HasParent() {
				path = []string{cmd.Name()}
			}
			help := printed(newRoot(), append(path, "--help")...)
			if !strings.Contains(help, "\nExamples:\n") || strings.Contains(help, "[=") || tooWide.MatchString(help) {
				t.Errorf("%s:\n%s", cmd.CommandPath(), help)
			}
			if cmd.HasParent() && cmd.GroupID == "" && cmd.Name() != "completion" {
				t.Errorf("%s is in no group", cmd.CommandPath())
			}
			for _, example := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
				// With --help, the flags are parsed and nothing is run.
				words := append(strings.Fields(example[1]), "--help")
				if got := printed(newRoot(), words...); !strings.Contains(got, "\nUsage:\n  "+root.CommandPath()+" "+words[0]) {
					t.Errorf("%s: %s", example[0], got)
				}
			}
		}
	}
}

func TestNearMisses(t *testing.T) {
	for line, want := range map[string]string{
		"ssm-gatewayd histroy --json": "Did you mean `history`? See `ssm-gatewayd --help`.",
		"ssm-gatewayd run":            "Did you mean `serve`?",
		"ssm-gatewayd version":        "Did you mean `--version`?",
		"ssm-gatewayd -v":             "unknown shorthand flag",
		"ssm-gatewayd check --confg":  "Did you mean `--config`? See `ssm-gatewayd check --help`.",
		"ssm-gatewayd why ann":        "too few arguments for `why USER INSTANCE`",
		"ssm-gatewayd serve a.yaml":   `unexpected argument "a.yaml"`,
		"ssh list --jsno":             "Did you mean `--json`? See `ssh GATEWAY list --help`.",
		"ssh help reqest":             "See `ssh GATEWAY help`.",
		"ssh approve":                 "too few arguments for `approve ID`",
	} {
		words, root := strings.Fields(line), newRootCommand()
		if words[0] == "ssh" {
			root = newRemoteRoot()
		}
		if got := printed(root, words[1:]...); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
