package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/execute"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newExecCommand() *cobra.Command {
	var request execute.Request
	cmd := &cobra.Command{
		Use:   "exec [USER@]TARGET... -- COMMAND",
		Short: "Run a command on every match",
		Long: `Run a command over SSH on every machine that any of the targets matches, and
label each line with its host. As with ssh -n, the words are joined for the
remote shell, and the command gets no input without --stdin. With --script, the
words are the script's arguments. The exit status is 0 only if all succeeded.`,
		Example: "  ssm-proxy exec Env=prod,Role=web -- uptime\n" +
			"  ssm-proxy exec asg:workers ubuntu@db-01 --json -- 'df -h | tail -1'\n" +
			"  ssm-proxy exec Role=web --parallel 1 --fail-fast --script restart.sh",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("script") && cmd.ArgsLenAtDash() == len(args) {
				return usage.Arguments(1, usage.Unlimited)(cmd, args) // A script needs no arguments.
			}
			return beforeCommand(usage.Arguments(1, usage.Unlimited))(cmd, args)
		},
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			// Cobra's own record of the dash is no use here, since it adds one while completing.
			if slices.Contains(os.Args, "--") {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeTargets()(cmd, nil, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			needsCommand := request.Script == "" && !request.DryRun
			if dash < 0 && !needsCommand {
				dash = len(args)
			}
			for _, name := range []string{"script", "out"} {
				if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
					return usage.Error(cmd, fmt.Errorf("--%s is empty", name))
				}
			}
			if dash <= 0 {
				return usage.Error(cmd, errors.New("the targets must come first, then --, then the command"))
			}
			request.Command, request.Arguments = strings.Join(args[dash:], " "), args[dash:]
			// Given no command, sshd would start a shell that reads its input.
			if strings.TrimSpace(request.Command) == "" && needsCommand {
				return usage.Error(cmd, errors.New("the command is empty"))
			}
			if err := completeEach(cmd, &request.Request, args[:dash]...); err != nil {
				return err
			}
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			return execute.Run(ctx, request)
		},
	}
	flags := cmd.Flags()
	addEachFlags(cmd, &request.Request)
	flags.BoolVar(&request.DryRun, "dry-run", false, "list the machines, and run nothing")
	flags.BoolVar(&request.Stdin, "stdin", false, "give the same input to every machine")
	flags.StringVar(&request.Script, "script", "", "upload this `file`, run it, and remove it")
	flags.StringVar(&request.OutDir, "out", "", "keep each machine's stdout, stderr and status in this `folder`")
	flags.BoolVar(&request.JSON, "json", false, "print an array with each machine's status and output")
	flags.StringVarP(&request.Port, "port", "p", "22", "sshd's `port`")
	return cmd
}
