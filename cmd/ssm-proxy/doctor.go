package main

import (
	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/doctor"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newDoctorCommand() *cobra.Command {
	request := doctor.Request{For: doctor.SSH}
	cmd := &cobra.Command{
		Use:   "doctor [[USER@]TARGET]",
		Short: "Find out why it does not work",
		Long: `Check each step from ssh's configuration to a real login, and give the fix for
the first that fails.`,
		Example: "  ssm-proxy doctor --profile prod\n" +
			"  ssm-proxy doctor ec2-user@web-01.ssm",
		Args:              usage.Arguments(0, 1),
		ValidArgsFunction: completeTarget(),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 1 {
				if request.Destination, err = target.ParseDestination(args[0]); err != nil {
					return err
				}
			}
			request.Sources = sourcesOf(cmd)
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			return doctor.Run(ctx, outputOf(cmd), request)
		},
	}
	cmd.Flags().StringVar(&request.SSHConfig, "ssh-config", "", "check this `file`, not ssh's own")
	cmd.Flags().Var(settings.OneOf(&request.For, doctor.SSH, doctor.Exec, doctor.Shell, doctor.Forward, doctor.Proxy),
		"for", "check the way that this command takes")
	cmd.Flags().StringVar(&request.Database, "database", "", "also check a forward to rds:`NAME`")
	cmd.Flags().StringVar(&request.Cluster, "cluster", "", "also check a forward to eks:`NAME`")
	return cmd
}
