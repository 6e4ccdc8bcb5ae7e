package main

import (
	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setupcmd"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newSetupCommand() *cobra.Command {
	var request setupcmd.Request
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Configure ssh",
		Long: `Write ssh's options for ids, *.ssm names and their aliases to files of our own,
and include those in ssh's configuration. Global flags are written into the
ProxyCommand. With --suffix they apply to *.SUFFIX.ssm only.`,
		Example: "  ssm-proxy setup\n" +
			"  ssm-proxy setup --all-profiles --regions eu-west-1,us-east-1\n" +
			"  ssm-proxy setup --suffix prod --profile prod --region eu-west-1",
		Args: usage.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return setupcmd.Run(cmd.Context(), outputOf(cmd), sourcesOf(cmd), request)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&request.Print, "print", false, "print the options, and change nothing")
	flags.BoolVar(&request.Undo, "undo", false, "remove the set-up, or with --suffix that part of it")
	flags.BoolVar(&request.Refresh, "refresh", false, "write the files again, with the flags that they were set up with")
	flags.BoolVar(&request.Reuse, "reuse", false, "keep connections for five minutes, which makes a repeat fast")
	flags.BoolVar(&request.AllProfiles, "all-profiles", false, "give each AWS profile a suffix: web.PROFILE.ssm")
	flags.StringVar(&request.SSHConfig, "ssh-config", setup.DefaultConfig, "ssh's configuration `file`")
	flags.StringVar(&request.PluginDir, "plugin", "",
		"instead of configuring ssh, link session-manager-plugin in this `folder` to ssm-proxy")
	return cmd
}
