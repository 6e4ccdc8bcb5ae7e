package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/signin"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newLoginCommand() *cobra.Command {
	var options signin.Options
	var session string
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Sign in to IAM Identity Center",
		Long: `Sign in to IAM Identity Center in a browser. The login serves every profile of
the same sso-session, and is shared with the AWS CLI.`,
		Example: "  ssm-proxy login --profile prod\n" +
			"  ssm-proxy login --sso-session corp\n" +
			"  ssm-proxy login --use-device-code --no-browser",
		Args: usage.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("sso-session") && session == "" {
				return usage.Error(cmd, errors.New("--sso-session is empty"))
			}
			chosen, err := settingsFor(cmd, settings.ForAccount)
			if err != nil {
				return err
			}
			profile := awsconfig.Options{Profile: chosen.Profile, PostQuantum: chosen.PostQuantum, State: statedir.Default()}
			return signin.Run(cmd.Context(), profile, session, options, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&session, "sso-session", "", "sign in to the sso-session of this `name`, whichever the profile has")
	flags.BoolVar(&options.UseDeviceCode, "use-device-code", false, "confirm a code, in a browser on any machine")
	flags.BoolVar(&options.NoBrowser, "no-browser", false, "print the page's address, and do not open it")
	return cmd
}
