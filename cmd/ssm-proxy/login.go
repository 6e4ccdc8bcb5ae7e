package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsconfig"
	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

func newLoginCommand() *cobra.Command {
	var way cli.SignInWay
	var session string
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Sign in to IAM Identity Center",
		Long: "Sign in to IAM Identity Center in a browser. The login serves every profile of the same sso-session, " +
			"and is shared with the AWS CLI.",
		Example: "  ssm-proxy login --profile prod\n" +
			"  ssm-proxy login --sso-session corp\n" +
			"  ssm-proxy login --use-device-code --no-browser",
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("sso-session") && session == "" {
				return usageError(cmd, errors.New("--sso-session is empty"))
			}
			chosen, err := settingsFor(cmd, settings.ForAccount)
			if err != nil {
				return err
			}
			portal, err := awsconfig.FindPortal(awsconfig.Options{
				Profile:     chosen.Profile,
				PostQuantum: chosen.PostQuantum,
				State:       statedir.Default(),
			}, session)
			if err != nil {
				return err
			}
			if err := cli.SignIn(cmd.Context(), portal, way, cmd.OutOrStdout()); err != nil {
				return fmt.Errorf("cannot sign in to %s: %w", portal.Name(), err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Signed in to %s.\n", portal.StartURL)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&session, "sso-session", "", "sign in to the sso-session of this `name`, whichever the profile has")
	flags.BoolVar(&way.UseDeviceCode, "use-device-code", false, "confirm a code, in a browser on any machine")
	flags.BoolVar(&way.NoBrowser, "no-browser", false, "print the page's address, and do not open it")
	return cmd
}
