package main

import (
	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/connect"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func newConnectCommand() *cobra.Command {
	var alias connect.Alias
	var others []string
	cmd := &cobra.Command{
		Use:   "connect [USER@]TARGET [PORT]",
		Short: "Be ssh's ProxyCommand",
		Long: "Relay stdin and stdout to a port of the target, 22 by default. " +
			"Given a user, also push a key with which ssh can log in as that user.",
		Example:           "  ProxyCommand ssm-proxy connect '%r@%h' %p",
		ValidArgsFunction: completeTarget(),
		Args:              arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			sources := sourcesOf(cmd)
			cli.SuggestVariablesFor(sources.Flags)
			destination, err := target.ParseDestination(args[0])
			if err != nil {
				return err
			}
			if err := alias.CheckSuffix(sources.Flags["suffix"], destination.Host); err != nil {
				return err
			}
			chosen, err := sources.Settings(cmd.Context(), settings.ForSSH, destination)
			if err != nil {
				return err
			}
			request := connect.Request{Query: chosen.Query, User: destination.User, Others: others}
			if request.Port, err = portFor(append(args, "22")[1], len(args) == 2, chosen); err != nil {
				return err
			}
			if err := connect.CheckSSH(cmd.Context(), chosen, alias); err != nil {
				return err
			}
			return connect.Run(cmd.Context(), cli.New(chosen.Options), request)
		},
	}
	cmd.Flags().StringVar(&alias.Name, "alias", "",
		"the host `name` that was typed, for checks of an alias; setup passes it")
	cmd.Flags().StringVar(&alias.SSHConfig, "ssh-config", "", "the `file` that holds the alias, if not ssh's own")
	cmd.Flags().StringSliceVar(&others, "else", nil,
		"`ids` to try if the target is not connected; the ssh command passes them")
	return cmd
}
