package usage

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Error adds to a mistake in a command line what may have been meant, and where the help is.
func Error(cmd *cobra.Command, err error) error {
	unknown, isUnknownFlag := errors.AsType[*pflag.NotExistError](err)
	if !isUnknownFlag {
		return suggest(cmd, err.Error(), nil)
	}
	// The flags of a misspelt command are unknown too, but they are not the mistake.
	if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 {
		return unknownCommand(cmd, words[0])
	}
	return suggest(cmd, err.Error(), flagsLike(cmd, unknown))
}

func suggest(cmd *cobra.Command, problem string, meant []string) error {
	help := cmd.CommandPath() + " --help"
	if cmd.DisplayName() != cmd.Name() {
		help = cmd.CommandPath() + " help" // This is `ssh GATEWAY`, and ssh would take the flag for its own.
	}
	return &hint.Error{Problem: problem, Hint: hint.DidYouMean(meant) + "See `" + help + "`."}
}

// otherNames are what other tools call our commands.
var otherNames = map[string][]string{
	"list": {"ls"}, "cp": {"scp", "copy"}, "exec": {"run"}, "forward": {"tunnel", "port-forward"},
	"login": {"sso", "signin", "sign-in"}, "setup": {"init", "configure"}, "shell": {"start-session"},
	"forget": {"rm", "remove"}, "serve": {"run", "start"}, "check": {"validate"},
}

// Meant returns the commands below parent that someone may have meant by a word.
func Meant(parent *cobra.Command, typed string) []string {
	names := commandNames(parent)
	for _, name := range names {
		if slices.Contains(otherNames[name], typed) {
			return []string{name}
		}
	}
	return hint.Nearest(typed, names)
}

func unknownCommand(parent *cobra.Command, typed string) error {
	meant := Meant(parent, typed)
	if typed == "version" && parent.Version != "" {
		meant = []string{"--version"}
	}
	return suggest(parent, fmt.Sprintf("unknown command %q", typed), meant)
}

func flagsLike(cmd *cobra.Command, unknown *pflag.NotExistError) (meant []string) {
	typed := unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		typed, _, _ = strings.Cut(letters, "=") // It may be a long flag with one dash.
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			names = append(names, flag.Name)
		}
	})
	for _, name := range hint.Nearest(typed, names) {
		meant = append(meant, "--"+name)
	}
	return meant
}

// Unlimited is for [Arguments].
const Unlimited = -1

// Arguments accepts from least to most arguments.
func Arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return Error(cmd, fmt.Errorf("too few arguments for `%s`", cmd.Use))
		case most == Unlimited || len(args) <= most:
			return nil
		case cmd.HasSubCommands():
			return unknownCommand(cmd, args[0])
		}
		return Error(cmd, fmt.Errorf("unexpected argument %q", args[most]))
	}
}
