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
)

func newDefaultUserCommand() *cobra.Command {
	var request sshuser.Request
	var chose string
	cmd := &cobra.Command{
		Use:    "default-user LOCAL-USER@TARGET",
		Short:  "Give ssh the target's user, from the Match lines that setup writes",
		Hidden: true,
		Args:   arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case os.Getenv(openssh.OnlyAsking) != "":
				return report.ErrReported
			case chose != "" && sshuser.Chose(chose):
				return nil
			case chose != "":
				return report.ErrReported
			case len(args) == 0 || request.Alias == "" || request.UserFiles == "":
				return usageError(cmd, errors.New("this command is for ssh to run"))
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
	flags.StringVar(&chose, "chose", "", "only succeed if this `user` was chosen for the ssh that asks")
	return cmd
}
