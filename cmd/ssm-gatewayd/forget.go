package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
)

func newForgetCommand(file *configFile) *cobra.Command {
	return &cobra.Command{
		Use:   "forget INSTANCE-ID",
		Short: "Trust the host key that an instance offers next",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, objects, err := file.openStore()
			if err != nil {
				return err
			}
			if err := pins.New(objects, config.StateDir).Forget(cmd.Context(), args[0]); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "The next login to %s pins the key that it offers.\n", args[0])
			return err
		},
	}
}
