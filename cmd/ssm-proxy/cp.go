package main

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cp"
	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

const maxSessions = 64

func newCopyCommand() *cobra.Command {
	var request transfer.Request
	var machines each.Request
	var toEach bool
	cmd := &cobra.Command{
		Use:   "cp SOURCE... DESTINATION",
		Short: "Copy files over several sessions at once",
		Long: `Copy files to or from an instance, as scp does, but over as many sessions as
make it faster. The remote side is [USER@]TARGET:PATH, and the destination - is
the standard output. A copy that was interrupted or failed carries on when it is
run again. With --each, the target may match many machines, and a download from
each goes into DESTINATION/LABEL.`,
		Example: "  ssm-proxy cp ec2-user@db-01:/backups/dump.gz .\n" +
			"  ssm-proxy cp -ru --exclude .git site ec2-user@web-01:/srv\n" +
			"  ssm-proxy cp --each Role=web:/var/log/app.log logs",
		Args:              usage.Arguments(2, usage.Unlimited),
		ValidArgsFunction: completeOperand,
		RunE: func(cmd *cobra.Command, args []string) error {
			if request.Sessions < 1 || request.Sessions > maxSessions {
				return usage.Error(cmd, fmt.Errorf("--sessions must be from 1 to %d", maxSessions))
			}
			if err := request.ParseOperands(args, runtime.GOOS); err != nil {
				return err
			}
			machines.Port, machines.HasPort = cmp.Or(request.Port, machines.Port), request.Port != ""
			if err := completeEach(cmd, &machines, request.Remote); err != nil {
				return err
			}
			if !cmd.Flags().Changed("sessions") {
				request.Sessions = 0
			}
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			if toEach {
				return cp.RunEach(ctx, machines, request)
			}
			if at := slices.IndexFunc(eachFlags, cmd.Flags().Changed); at >= 0 {
				return usage.Error(cmd, fmt.Errorf("--%s needs --each", eachFlags[at]))
			}
			chosen, err := sourcesOf(cmd).ToReach(cmd.Context(), request.Remote)
			if err != nil {
				return err
			}
			port, err := chosen.ChoosePort(machines.Port, machines.HasPort)
			if err != nil {
				return err
			}
			return cp.Run(ctx, envOf(cmd, chosen), request, cp.Remote{Query: chosen.Query, User: chosen.User, Port: port})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&toEach, "each", false, "copy to or from every match")
	addEachFlags(cmd, &machines)
	flags.BoolVarP(&request.Recursive, "recursive", "r", false, "copy folders")
	flags.BoolVarP(&request.Preserve, "preserve", "p", false, "keep modes and modification times")
	flags.BoolVarP(&request.Update, "update", "u", false, "pass over files whose size and time match, and keep times")
	flags.BoolVar(&request.Links, "links", false, "copy links as links, and write through none")
	flags.StringArrayVar(&request.Exclude, "exclude", nil, "leave out what matches this `pattern`; may be repeated")
	flags.BoolVar(&request.DryRun, "dry-run", false, "list what would be copied, and write nothing")
	flags.StringVarP(&machines.Port, "port", "P", "22", "sshd's `port`")
	flags.IntVar(&request.Sessions, "sessions", cp.DefaultSessions,
		"the most sessions to use; one for mi- nodes unless given")
	return cmd
}
