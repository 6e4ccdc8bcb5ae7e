package main

import (
	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client"
	"github.com/ssm-proxy/ssm-proxy/internal/doctor"
)

func newDoctorCommand(options *client.Options) *cobra.Command {
	var d doctor.Doctor
	cmd := &cobra.Command{
		Use:               "doctor [[USER@]TARGET]",
		Short:             "Find out why it does not work",
		Long:              "Check each step from ssh's configuration to a real login, and give the fix for the first that fails.",
		Args:              arguments(0, 1),
		ValidArgsFunction: completeTarget(options),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 1 {
				if d.Destination, err = client.ParseDestination(args[0]); err != nil {
					return err
				}
			}
			d.Client, d.Out = client.New(*options), cmd.OutOrStdout()
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			return d.Run(ctx)
		},
	}
	cmd.Flags().StringVar(&d.SSHConfig, "ssh-config", "", "check this `file`, not ssh's own")
	return cmd
}
