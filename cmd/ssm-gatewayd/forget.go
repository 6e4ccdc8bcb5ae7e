package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newForgetCommand(operator *operator) *cobra.Command {
	return &cobra.Command{
		Use:     "forget INSTANCE-ID",
		Short:   "Trust the host key that an instance offers next",
		Example: "  ssm-gatewayd forget i-0123456789abcdef0",
		Args:    usage.Arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !target.IsID(args[0]) {
				return fmt.Errorf("%q is not an instance id", args[0])
			}
			site, err := operator.open()
			if err != nil {
				return err
			}
			// The order comes first, so that nothing is forgotten without an audit event.
			order := history.Order{Kind: audit.Forget, Instance: args[0], By: site.By}
			if _, err := history.Orders.Give(cmd.Context(), site.Records.Shared, order); err != nil {
				return err
			}
			if err := pins.New(site.Records).Forget(cmd.Context(), args[0]); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "The next login to %s pins the key that it offers.\n", args[0])
			return err
		},
	}
}
