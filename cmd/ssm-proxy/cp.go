package main

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cp"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer"
)

const maxSessions = 64

func newCopyCommand() *cobra.Command {
	var request transfer.Request
	var portText string
	cmd := &cobra.Command{
		Use:   "cp SOURCE... DESTINATION",
		Short: "Copy files over several sessions at once",
		Long: `Copy files to or from an instance, as scp does, but over as many sessions as
make it faster. The remote side is [USER@]TARGET:PATH, and the destination - is
the standard output. A copy that was interrupted or failed carries on when it is
run again.`,
		Example: "  ssm-proxy cp ec2-user@db-01:/backups/dump.gz .\n" +
			"  ssm-proxy cp -ru --exclude .git site ec2-user@web-01:/srv",
		Args:              arguments(2, unlimited),
		ValidArgsFunction: completeOperand,
		RunE: func(cmd *cobra.Command, args []string) error {
			if request.Sessions < 1 || request.Sessions > maxSessions {
				return usageError(cmd, fmt.Errorf("--sessions must be from 1 to %d", maxSessions))
			}
			if err := request.ParseOperands(args, runtime.GOOS); err != nil {
				return err
			}
			chosen, err := sourcesOf(cmd).ToReach(cmd.Context(), request.Remote)
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("sessions") {
				request.Sessions = chosen.Sessions // If that is 0 too, it depends on the target.
			}
			port, err := chosen.ChoosePort(cmp.Or(request.Port, portText), request.Port != "" || cmd.Flags().Changed("port"))
			if err != nil {
				return err
			}
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			return cp.Run(ctx, envOf(cmd, chosen), request, cp.Remote{Query: chosen.Query, User: chosen.User, Port: port})
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&request.Recursive, "recursive", "r", false, "copy folders")
	flags.BoolVarP(&request.Preserve, "preserve", "p", false, "keep modes and modification times")
	flags.BoolVarP(&request.Update, "update", "u", false, "pass over files whose size and time match, and keep times")
	flags.BoolVar(&request.Links, "links", false, "copy links as links, and write through none")
	flags.StringArrayVar(&request.Exclude, "exclude", nil, "leave out what matches this `pattern`; may be repeated")
	flags.BoolVar(&request.DryRun, "dry-run", false, "list what would be copied, and write nothing")
	flags.StringVarP(&portText, "port", "P", "22", "sshd's `port`")
	flags.IntVar(&request.Sessions, "sessions", cp.DefaultSessions,
		"the most sessions to use; one for mi- nodes unless given")
	return cmd
}
