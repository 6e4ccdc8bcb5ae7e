package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/client/complete"
)

// addFlagCompletion covers every flag of a command, and of those below it, that has no completion of its own.
func addFlagCompletion(cmd *cobra.Command) {
	for _, flag := range slices.Concat(allFlags(cmd.Flags()), allFlags(cmd.PersistentFlags())) {
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, completeValue(flag)) // It refuses a second one.
	}
	if cmd.DisableFlagParsing {
		cmd.ValidArgsFunction = withFlagValues(cmd.ValidArgsFunction)
	}
	if takesNoArguments := cmd.Use == cmd.Name(); takesNoArguments && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	for _, child := range cmd.Commands() {
		addFlagCompletion(child)
	}
}

// completeValue offers files only where the flag's help says that it takes one.
func completeValue(flag *pflag.Flag) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		switch placeholder, _ := pflag.UnquoteUsage(flag); placeholder {
		case "file":
			return nil, cobra.ShellCompDirectiveDefault
		case "folder":
			return nil, cobra.ShellCompDirectiveFilterDirs
		}
		return complete.Values(flag, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// withFlagValues does what cobra leaves undone for a command that parses its own flags.
func withFlagValues(completeArgument cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		word, value, joined := strings.Cut(typed, "=")
		if !joined && len(args) > 0 {
			word, value = args[len(args)-1], typed
		}
		name, isLong := strings.CutPrefix(word, "--")
		flag := cmd.Flag(name)
		if !isLong || flag == nil || !joined && (len(args) == 0 || flag.NoOptDefVal != "") {
			return completeArgument(cmd, args, typed)
		}
		return completeValue(flag)(cmd, args, value)
	}
}
