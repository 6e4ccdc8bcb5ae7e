package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client"
)

func newSSHCommand(options *client.Options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ssh [USER@]TARGET [ssh arguments]",
		Short: "Run ssh with no set-up",
		Long: "Run the system's ssh through ssm-proxy. Flags before the target are ours; all after it go to ssh. " +
			"With no target, or with USER@ alone, choose one from a list.",
		Example:           "  ssm-proxy ssh --profile prod ec2-user@web-01 -L 8080:localhost:80",
		ValidArgsFunction: completeTarget(options),
		RunE: func(cmd *cobra.Command, args []string) error {
			c := client.New(*options)
			if len(args) == 0 {
				args = []string{""}
			}
			if args[0] == "" || strings.HasSuffix(args[0], "@") {
				id, err := c.Pick(cmd.Context())
				if err != nil {
					return err
				}
				args[0] += id
			}
			destination, err := client.ParseDestination(args[0])
			if err != nil {
				return err
			}
			return c.SSH(cmd.Context(), destination, args[1:], environmentWith(cmd.Root().PersistentFlags()))
		},
	}
	cmd.Flags().SetInterspersed(false)
	return cmd
}
