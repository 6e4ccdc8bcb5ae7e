package main

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/execute"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

const (
	defaultParallel = 32
	maxParallel     = 256
)

func newExecCommand() *cobra.Command {
	request := execute.Request{Stdout: os.Stdout, Stderr: os.Stderr}
	var portText string
	cmd := &cobra.Command{
		Use:   "exec [USER@]TARGET... -- COMMAND",
		Short: "Run a command on every match",
		Long: "Run a command over SSH on every machine that any of the targets matches, and label each line " +
			"with its host. As with ssh -n, the words are joined for the remote shell, and the command gets no input. " +
			"The exit status is 0 only if it succeeded on all.",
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
			if request.Selections, err = selections(cmd, args[:dash], portText); err != nil {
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

// selections reads each [USER@]TARGET. Those with the same settings share their credentials.
func selections(cmd *cobra.Command, words []string, port string) ([]execute.Selection, error) {
	sources := sourcesOf(cmd)
	var all []execute.Selection
	var envs []*cli.Env
	for _, word := range words {
		destination, err := target.ParseDestination(word)
		if err != nil {
			return nil, err
		}
		chosen, err := sources.Settings(cmd.Context(), settings.ToReach, destination)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(envs, func(env *cli.Env) bool { return reflect.DeepEqual(env.Options, chosen.Options) })
		if at < 0 {
			at, envs = len(envs), append(envs, cli.New(chosen.Options))
		}
		selection := execute.Selection{Query: chosen.Query, User: chosen.User, Env: envs[at]}
		if selection.Port, err = portFor(port, cmd.Flags().Changed("port"), chosen); err != nil {
			return nil, err
		}
		all = append(all, selection)
	}
	return all, nil
}
