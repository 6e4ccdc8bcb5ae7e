package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/connect"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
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
		Args:              usage.Arguments(1, 2),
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

func newDefaultUserCommand() *cobra.Command {
	var request sshuser.Request
	var chose string
	cmd := &cobra.Command{
		Use:    "default-user LOCAL-USER@TARGET",
		Short:  "Give ssh the target's user, from the Match lines that setup writes",
		Hidden: true,
		Args:   usage.Arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case os.Getenv(openssh.OnlyAsking) != "":
				return report.ErrReported
			case chose != "" && sshuser.Chose(chose):
				return nil
			case chose != "":
				return report.ErrReported
			case len(args) == 0 || request.Alias == "" || request.UserFiles == "":
				return usage.Error(cmd, errors.New("this command is for ssh to run"))
			}
			if request.Destination, err = target.ParseDestination(args[0]); err != nil {
				return err
			}
			connect.ChooseUser(cmd.Context(), outputOf(cmd), request)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Alias, "alias", "", "the host `name` that was typed")
	flags.StringVar(&request.SSHConfig, "ssh-config", "", "the `file` that was set up, if not ssh's own")
	flags.StringVar(&request.UserFiles, "user-files", "", "the `folder` that ssh includes next")
	flags.StringVar(&request.Sockets, "sockets", "", "name a socket in this `folder` too, for a kept connection")
	flags.StringVar(&chose, "chose", "", "only succeed if this `user` or socket was chosen for the ssh that asks")
	return cmd
}
