package main

import (
	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/connect"
)

func newConnectCommand() *cobra.Command {
	var request connect.Request
	cmd := &cobra.Command{
		Use:   "connect [USER@]TARGET [PORT]",
		Short: "Be ssh's ProxyCommand",
		Long: `Relay stdin and stdout to a port of the target, 22 by default. Given a user,
also push a key with which ssh can log in as that user.`,
		Example:           "  ProxyCommand ssm-proxy connect '%r@%h' %p",
		ValidArgsFunction: completeTarget(),
		Args:              arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Sources, request.Destination = sourcesOf(cmd), args[0]
			request.Port, request.HasPort = append(args, "22")[1], len(args) == 2
			return connect.Run(cmd.Context(), outputOf(cmd), request)
		},
	}
	cmd.Flags().StringVar(&request.Alias.Name, "alias", "",
		"the host `name` that was typed, for checks of an alias; setup passes it")
	cmd.Flags().StringVar(&request.Alias.SSHConfig, "ssh-config", "", "the `file` that holds the alias, if not ssh's own")
	cmd.Flags().StringSliceVar(&request.Others, "else", nil,
		"`ids` to try if the target is not connected; the ssh command passes them")
	return cmd
}
