package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client"
	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/setup"
)

func newSetupCommand(options *client.Options) *cobra.Command {
	var printOnly, undo bool
	var config, pluginDir string
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Configure ssh",
		Long: "Write ssh's options for ids and *.ssm names to a file of our own, and include that at the top of ssh's configuration. " +
			"Global flags are written into the ProxyCommand. With --suffix they apply to *.SUFFIX.ssm only.",
		Example: "  ssm-proxy setup\n  ssm-proxy setup --suffix prod --profile prod --region eu-west-1",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if printOnly && undo {
				return usageError(cmd, errors.New("--print and --undo do not go together"))
			}
			s := setup.Setup{Out: cmd.OutOrStdout()}
			if s.Program, err = openssh.Program(); err != nil {
				return err
			}
			if pluginDir != "" && undo {
				return s.UnlinkPlugin(pluginDir)
			} else if pluginDir != "" {
				return s.LinkPlugin(pluginDir, printOnly)
			}
			if s.SSH, err = openssh.Find(cmd.Context()); err != nil {
				return err
			}
			if err := s.Locate(config); err != nil {
				return err
			}

			flags := cmd.Root().PersistentFlags()
			if err := pinFlags(flags); err != nil {
				return err
			}
			block := setup.Block{
				Suffix: options.Suffix,
				Route:  client.New(*options).Route(givenFlags(flags)),
				Bound:  options.Profile != "" && options.Region != "",
			}
			general := setup.Block{Route: client.New(client.Defaults()).Route(nil)}
			switch {
			case printOnly:
				return s.Print(block, general)
			case undo:
				return s.Undo(options.Suffix)
			}
			return s.Apply(block, general)
		},
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the options, and change nothing")
	cmd.Flags().BoolVar(&undo, "undo", false, "remove the set-up, or with --suffix that part of it")
	cmd.Flags().StringVar(&config, "ssh-config", setup.DefaultConfig, "ssh's configuration `file`")
	cmd.Flags().StringVar(&pluginDir, "plugin", "", "instead of configuring ssh, link session-manager-plugin in this `folder` to ssm-proxy")
	return cmd
}
