// Package usage gives the programs their help, and their errors for a wrong command line.
package usage

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// helpWidth fits the usual terminal.
const helpWidth = 80

// AddHelp replaces cobra's help and errors, for the root and all below it. If any everyday flags are named, they are
// the only global ones that --help shows, since all of them would push a command's own off the screen.
func AddHelp(root *cobra.Command, everyday ...string) {
	short := "Show a command's help"
	if everyday != nil {
		short += ", with every global flag"
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Args = Arguments(0, 0)
	root.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		_, _ = io.WriteString(cmd.OutOrStdout(), helpText(cmd, everyday))
	})
	root.SetFlagErrorFunc(Error)
	root.SetHelpCommand(&cobra.Command{
		Use:     "help [COMMAND]",
		Short:   short,
		Example: "  " + root.CommandPath() + " help status",
		ValidArgsFunction: func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			cmd, _, _ := root.Find(args)
			isOther := func(name string) bool { return !strings.HasPrefix(name, typed) }
			return slices.DeleteFunc(commandNames(cmd), isOther), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error {
			cmd, rest, err := root.Find(args)
			if err != nil {
				return err
			}
			if len(rest) > 0 && cmd.HasSubCommands() {
				return unknownCommand(cmd, rest[0])
			}
			_, err = io.WriteString(root.OutOrStdout(), helpText(cmd, nil))
			return err
		},
	})
}

// Group puts commands under a heading of the help, such as "Server Commands". They are added with [AddCommands].
func Group(heading string, commands ...*cobra.Command) []*cobra.Command {
	for _, command := range commands {
		command.GroupID = heading
	}
	return commands
}

// AddCommands adds commands, and their groups in the order in which those first appear.
func AddCommands(root *cobra.Command, commands ...*cobra.Command) {
	for _, command := range commands {
		if heading := command.GroupID; heading != "" && !root.ContainsGroup(heading) {
			root.AddGroup(&cobra.Group{ID: heading, Title: heading})
		}
	}
	root.AddCommand(commands...)
}

// AddCompletion gives cobra's own commands their examples. what is all that the program completes.
func AddCompletion(root *cobra.Command, what string) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short = "Print a shell's completion script"
	completion.Long = "Print a script with which a shell completes " + what + "."
	completion.Args = Arguments(0, 0)
	completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	examples := map[string]string{
		"bash":       "  source <(" + root.Name() + " completion bash)",
		"zsh":        "  source <(" + root.Name() + " completion zsh)",
		"fish":       "  " + root.Name() + " completion fish | source",
		"powershell": "  " + root.Name() + " completion powershell | Out-String | Invoke-Expression",
	}
	completion.Example = examples["bash"]
	for _, shell := range completion.Commands() {
		shell.Short = "Print the script for " + shell.Name()
		shell.Long = shell.Short + ".\nTo keep it, put the example in the shell's start-up file."
		shell.Example = examples[shell.Name()]
		shell.Args = Arguments(0, 0)
	}
}

// helpText is not one of cobra's templates. text/template calls methods by name, so the linker would keep every
// method of the SDK's clients, and the program would grow from 21 MB to 60.
func helpText(cmd *cobra.Command, everydayFlags []string) string {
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
	ungrouped := "Available Commands"
	for _, group := range cmd.Groups() {
		section(group.Title, commandList(cmd, group.ID))
		ungrouped = "Other Commands"
	}
	section(ungrouped, commandList(cmd, ""))
	section("Flags", flagUsages(cmd.LocalNonPersistentFlags()))
	section("Examples", cmd.Example)

	global := cmd.Root().PersistentFlags()
	if everydayFlags == nil {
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

// Visible returns the commands directly below one that its help shows.
func Visible(cmd *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(cmd.Commands()), func(child *cobra.Command) bool { return child.Hidden })
}

func commandNames(cmd *cobra.Command) (names []string) {
	for _, child := range Visible(cmd) {
		names = append(names, child.Name())
	}
	return names
}

func commandList(cmd *cobra.Command, group string) string {
	var text strings.Builder
	for _, child := range Visible(cmd) {
		if child.GroupID == group {
			fmt.Fprintf(&text, "  %-12s %s\n", child.Name(), child.Short)
		}
	}
	return text.String()
}
