package main

import (
	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client"
)

func newSSHCommand(options *client.Options) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ssh [USER@]TARGET [ssh arguments]",
		Short:   "Run ssh with no set-up",
		Long:    "Run the system's ssh through ssm-proxy. Flags before the target are ours; all after it go to ssh.",
		Example: "  ssm-proxy ssh --profile prod ec2-user@i-0123456789abcdef0 -L 8080:localhost:80",
		Args:    arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			destination, err := client.ParseDestination(args[0])
			if err != nil {
				return err
			}
			return client.New(*options).SSH(destination, args[1:], environmentWith(cmd.Root().PersistentFlags()))
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}
