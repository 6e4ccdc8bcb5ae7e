package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/client/knownhosts"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newKnownHostsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "known-hosts",
		Short: "Pin host keys by instance id",
		Example: "  ssm-proxy known-hosts list\n" +
			"  ssm-proxy known-hosts forget web-01",
		Args: usage.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "lookup REASON HOST TYPE KEY",
		Short:   "Be ssh's KnownHostsCommand",
		Example: "  KnownHostsCommand /usr/bin/ssm-proxy known-hosts lookup %I %H %t %K",
		Args:    usage.Arguments(4, 4),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var key ssh.PublicKey
			if args[0] != "ORDER" {
				if key, _, _, _, err = ssh.ParseAuthorizedKey([]byte(args[2] + " " + args[3])); err != nil {
					return usage.Error(cmd, fmt.Errorf("cannot read the host key: %w", err))
				}
			}
			chosen, err := settingsFor(cmd, settings.ToRecord)
			if err != nil {
				return err
			}
			return knownhosts.LookUp(cmd.Context(), outputOf(cmd), chosen.Options, args[1], key)
		},
	}, &cobra.Command{
		Use:     "list",
		Short:   "Show the pins",
		Example: "  ssm-proxy known-hosts list",
		Args:    usage.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return knownhosts.List(statedir.Default(), cmd.OutOrStdout())
		},
	}, &cobra.Command{
		Use:               "forget TARGET",
		Short:             "Trust the key that an instance offers next",
		Example:           "  ssm-proxy known-hosts forget i-0123456789abcdef0",
		Args:              usage.Arguments(1, 1),
		ValidArgsFunction: completeTarget(),
		RunE: func(cmd *cobra.Command, args []string) error {
			chosen, err := sourcesOf(cmd).ToReach(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return knownhosts.Forget(cmd.Context(), envOf(cmd, chosen), chosen.Query)
		},
	})
	return cmd
}
