package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/execute"
)

const (
	defaultParallel = 32
	maxParallel     = 256
)

func newExecCommand() *cobra.Command {
	var request execute.Request
	var portText string
	cmd := &cobra.Command{
		Use:   "exec [USER@]TARGET... -- COMMAND",
		Short: "Run a command on every match",
		Long: `Run a command over SSH on every machine that any of the targets matches, and
label each line with its host. As with ssh -n, the words are joined for the
remote shell, and the command gets no input. The exit status is 0 only if it
succeeded on all.`,
		Example: "  ssm-proxy exec Env=prod,Role=web -- uptime\n" +
			"  ssm-proxy exec asg:workers ubuntu@db-01 --json -- 'df -h | tail -1'",
		Args: beforeCommand(arguments(1, unlimited)),
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			// Cobra's own record of the dash is no use here, since it adds one while completing.
			if slices.Contains(os.Args, "--") {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return completeTargets()(cmd, nil, typed)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			dash := cmd.ArgsLenAtDash()
			if dash <= 0 {
				return usageError(cmd, errors.New("the targets must come first, then --, then the command"))
			}
			request.Command = strings.Join(args[dash:], " ")
			// Given no command, sshd would start a shell that reads its input.
			if strings.TrimSpace(request.Command) == "" {
				return usageError(cmd, errors.New("the command is empty"))
			}
			if request.Parallel < 1 || request.Parallel > maxParallel {
				return usageError(cmd, fmt.Errorf("--parallel must be from 1 to %d", maxParallel))
			}
			request.Stdout, request.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
			request.Selections, err = execute.ParseSelections(
				cmd.Context(), outputOf(cmd), sourcesOf(cmd), args[:dash], portText, cmd.Flags().Changed("port"))
			if err != nil {
				return err
			}
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			return execute.Run(ctx, request)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&request.Parallel, "parallel", defaultParallel, "the most machines to work on at once")
	flags.BoolVar(&request.JSON, "json", false, "print an array with each machine's status and output")
	flags.StringVarP(&portText, "port", "p", "22", "sshd's `port`")
	return cmd
}
