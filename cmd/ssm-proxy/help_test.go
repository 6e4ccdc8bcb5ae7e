package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func runCommand(line ...string) (string, error) {
	var out, debug strings.Builder
	root := newRootCommand()
	root.SetOut(&out)
	root.SetErr(&debug)
	root.SetArgs(line)
	err := root.Execute()
	return out.String(), err
}

func eachCommand(cmd *cobra.Command, visit func(cmd *cobra.Command, path []string)) {
	visit(cmd, strings.Fields(cmd.CommandPath())[1:])
	for _, child := range usage.Visible(cmd) {
		eachCommand(child, visit)
	}
}

func TestHelpPutsACommandsOwnFlagsAndExamplesFirst(t *testing.T) {
	eachCommand(newRootCommand(), func(cmd *cobra.Command, path []string) {
		help, err := runCommand(append(path, "--help")...)
		own, global, _ := strings.Cut(help, "\nGlobal Flags:\n")
		if err != nil || !strings.Contains(own, "\nExamples:\n") || !strings.Contains(global, "--profile profile") {
			t.Errorf("%q gave %v:\n%s", path, err, help)
		}
		for _, flag := range allFlags(cmd.LocalNonPersistentFlags()) {
			if !flag.Hidden && !strings.Contains(own, " --"+flag.Name) {
				t.Errorf("the help of %q lacks --%s", path, flag.Name)
			}
		}
		full, err := runCommand(append([]string{"help"}, path...)...)
		if err != nil || !strings.Contains(full, "--post-quantum") || strings.Contains(help, "--post-quantum") {
			t.Errorf("only `help` should show every flag of %q: %v", path, err)
		}
	})
}

func TestExamplesUseCommandsAndFlagsThatExist(t *testing.T) {
	invocation := regexp.MustCompile(`ssm-proxy ([^|)#\n]*)`)
	root := newRootCommand()
	eachCommand(root, func(cmd *cobra.Command, path []string) {
		for _, match := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
			ours, _, _ := strings.Cut(match[1], " -- ")
			shown, rest, _ := root.Find(strings.Fields(ours))
			if !shown.HasParent() {
				t.Errorf("an example of %q has no command: %s", path, match[0])
			}
			for _, word := range rest {
				name, _, _ := strings.Cut(word, "=")
				if name, isLong := strings.CutPrefix(name, "--"); isLong && shown.Flag(name) == nil {
					t.Errorf("an example of %q has the unknown flag %s", path, word)
				}
			}
		}
	})
}

func TestNearMisses(t *testing.T) {
	for line, want := range map[string]string{
		"lsit":                   "Did you mean `list`? See `ssm-proxy --help`.",
		"lsit --json":            "Did you mean `list`?",
		"--profile x conect":     "Did you mean `connect`?",
		"help logn":              "Did you mean `login`?",
		"scp a b":                "Did you mean `cp`?",
		"inv":                    "Did you mean `inventory`?",
		"version":                "Did you mean `--version`?",
		"known-hosts forgt":      "Did you mean `forget`? See `ssm-proxy known-hosts --help`.",
		"completion bahs":        "Did you mean `bash`?",
		"list --jsno":            "Did you mean `--json`? See `ssm-proxy list --help`.",
		"list --porfile=x":       "Did you mean `--profile`?",
		"list -profile x":        "Did you mean `--profile`?",
		"ssh --regoin x web":     "Did you mean `--region`?",
		"login --device-code":    "Did you mean `--use-device-code`?",
		"list --key":             "Did you mean `--key-delivery` or `--key-type` or `--public-key`?",
		"login --profile stagin": "Did you mean `staging`?",
		"frobnicate":             "See",
		"list --frobnicate":      "See",
		"list -x":                "See",
	} {
		useProfiles(t)
		_, err := runCommand(strings.Fields(line)...)
		if err == nil {
			t.Errorf("%s was accepted", line)
		} else if got := report.Explain(err).Hint; !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func useProfiles(t *testing.T) {
	home := t.TempDir()
	config := filepath.Join(home, "config")
	if err := os.WriteFile(config, []byte("[profile prod]\nregion = eu-new-9\n[profile staging]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("SSM_PROXY_STATE_DIR", home)
	t.Setenv("AWS_CONFIG_FILE", config)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
}

func TestFlagValuesAreCompleted(t *testing.T) {
	const files, folders, noFiles = ":0", ":16", ":4"
	useProfiles(t)
	for line, want := range map[string][]string{
		"--profile ":                       {"prod", "staging", noFiles},
		"login --profile=s":                {"staging", noFiles},
		"ssh --profile p":                  {"prod", noFiles},
		"ssh -A --key-type=":               {"ed25519", "rsa", noFiles},
		"cp --region eu-n":                 {"eu-new-9", "eu-north-1", noFiles},
		"setup --regions us-east-1,us-eas": {"us-east-1,us-east-2", noFiles},
		"doctor --key-delivery r":          {"run-command", noFiles},
		"connect --wait 2":                 {"2m", noFiles},
		"connect --reason ":                {noFiles},
		"forward web -L ":                  {noFiles},
		"doctor --ssh-config ":             {files},
		"ssh --identity ":                  {files},
		"setup --plugin ":                  {folders},
		"login ":                           {noFiles},
		"help known-hosts f":               {"forget", noFiles},
	} {
		out, err := runCommand(strings.Split("__completeNoDesc "+line, " ")...)
		if got := strings.Fields(out); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", line, got, err, want)
		}
	}
}
