package main

import (
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshcmd"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newSSHCommand() *cobra.Command {
	var line openssh.CommandLine
	return &cobra.Command{
		Use:   "ssh [ssh options] [USER@]TARGET [ssh options] [COMMAND]",
		Short: "Run ssh with no set-up",
		Long: `Run the system's ssh through ssm-proxy. Before the target, long flags and -v are
ours; all else goes to ssh. With no target, with USER@ alone, or with a name
that has several matches, choose one from a list.`,
		Example:            "  ssm-proxy ssh --profile prod -L 8080:localhost:80 ec2-user@web-01",
		DisableFlagParsing: true,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			soFar, err := parseSSHArguments(cmd, args)
			if err != nil || soFar.Destination != "" || strings.HasPrefix(typed, "-") {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeTarget()(cmd, nil, typed)
		},
		Args: func(cmd *cobra.Command, args []string) (err error) {
			line, err = parseSSHArguments(cmd, args)
			return err
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if help, _ := cmd.Flags().GetBool("help"); help {
				return cmd.Help()
			}
			return sshcmd.Run(cmd.Context(), outputOf(cmd), sourcesOf(cmd), line)
		},
	}
}

var ourShortFlags = regexp.MustCompile(`^-(h|v+)$`)

// parseSSHArguments sets our flags, and returns the rest.
func parseSSHArguments(cmd *cobra.Command, args []string) (openssh.CommandLine, error) {
	flags := cmd.Flags()
	flags.AddFlagSet(cmd.InheritedFlags())
	var ours []string
	line, err := openssh.ParseCommandLine(args, func(words []string) (count int) {
		name, isLong := strings.CutPrefix(words[0], "--")
		if flag := flags.Lookup(name); isLong && flag != nil && flag.NoOptDefVal == "" {
			count = min(2, len(words))
		} else if isLong || ourShortFlags.MatchString(words[0]) {
			count = 1
		}
		ours = append(ours, words[:count]...)
		return count
	})
	if err == nil {
		err = flags.Parse(ours)
	}
	if err != nil {
		return line, usage.Error(cmd, err)
	}
	return line, nil
}
