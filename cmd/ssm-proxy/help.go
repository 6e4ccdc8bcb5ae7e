package main

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/client/complete"
)

// helpWidth fits the usual terminal.
const helpWidth = 80

// everydayFlags are the global flags that --help shows. All of them would push a command's own off the screen.
var everydayFlags = []string{"profile", "region", "suffix", "verbose"}

// addHelp replaces cobra's help, for the root and all below it.
func addHelp(root *cobra.Command) {
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		_, _ = io.WriteString(cmd.OutOrStdout(), helpText(cmd, false))
	})
	root.SetFlagErrorFunc(usageError)
	root.SetHelpCommand(&cobra.Command{
		Use:     "help [COMMAND]",
		Short:   "Show a command's help, with every global flag",
		Example: "  ssm-proxy help cp",
		ValidArgsFunction: func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			cmd, _, _ := root.Find(args)
			return complete.StartingWith(typed, commandNames(cmd)), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error {
			cmd, rest, err := root.Find(args)
			if err != nil {
				return err
			}
			if len(rest) > 0 && cmd.HasSubCommands() {
				return unknownCommand(cmd, rest[0])
			}
			_, err = io.WriteString(root.OutOrStdout(), helpText(cmd, true))
			return err
		},
	})
}

// addCompletionCommand gives cobra's own commands their examples.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short = "Print a shell's completion script"
	completion.Long = "Print a script with which a shell completes commands, flags, values and targets."
	completion.Args = arguments(0, 0)
	completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	examples := map[string]string{
		"bash":       "  source <(ssm-proxy completion bash)",
		"zsh":        "  source <(ssm-proxy completion zsh)",
		"fish":       "  ssm-proxy completion fish | source",
		"powershell": "  ssm-proxy completion powershell | Out-String | Invoke-Expression",
	}
	completion.Example = examples["bash"]
	for _, shell := range completion.Commands() {
		shell.Short = "Print the script for " + shell.Name()
		shell.Long = shell.Short + ".\nTo keep it, put the example in the shell's start-up file."
		shell.Example = examples[shell.Name()]
		shell.Args = arguments(0, 0)
	}
}

// helpText is not one of cobra's templates. text/template calls methods by name, so the linker would keep every
// method of the SDK's clients, and the program would grow from 21 MB to 60.
func helpText(cmd *cobra.Command, everyFlag bool) string {
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	var text strings.Builder
	section := func(heading, body string) {
		if body != "" {
			fmt.Fprintf(&text, "\n%s:\n%s\n", heading, strings.TrimRight(body, "\n"))
		}
	}

	text.WriteString(cmp.Or(cmd.Long, cmd.Short+".") + "\n")
	usage := cmd.UseLine()
	if cmd.DisableFlagParsing {
		usage = strings.TrimSuffix(usage, " [flags]") // What comes last there is not ours.
	}
	if cmd.HasAvailableSubCommands() {
		usage = cmd.CommandPath() + " COMMAND [flags]"
	}
	section("Usage", "  "+usage)
	section("Available Commands", commandList(cmd))
	section("Flags", flagUsages(cmd.LocalNonPersistentFlags()))
	section("Examples", cmd.Example)

	global := cmd.Root().PersistentFlags()
	if everyFlag {
		section("Global Flags", flagUsages(global))
		return text.String()
	}
	everyday := pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, name := range everydayFlags {
		everyday.AddFlag(global.Lookup(name))
	}
	section("Global Flags", flagUsages(everyday))
	fmt.Fprintf(&text, "\n`%s` shows every global flag.\n",
		strings.Join(slices.Insert(strings.Fields(cmd.CommandPath()), 1, "help"), " "))
	return text.String()
}

// flagUsages blanks out the optional value that pflag shows for each switch, and its padding at the end of a line.
func flagUsages(flags *pflag.FlagSet) string {
	const noise = "[=true|false]"
	usages := strings.ReplaceAll(flags.FlagUsagesWrapped(helpWidth), noise, strings.Repeat(" ", len(noise)))
	return regexp.MustCompile(`(?m) +$`).ReplaceAllString(usages, "")
}

func visibleCommands(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(child *cobra.Command) bool { return child.Hidden })
}

func commandNames(cmd *cobra.Command) (names []string) {
	for _, child := range visibleCommands(cmd) {
		names = append(names, child.Name())
	}
	return names
}

func commandList(cmd *cobra.Command) string {
	var text strings.Builder
	for _, child := range visibleCommands(cmd) {
		fmt.Fprintf(&text, "  %-12s %s\n", child.Name(), child.Short)
	}
	return text.String()
}
