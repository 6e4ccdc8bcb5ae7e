package main

import (
	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
)

func newRecordingCommand(file *configFile) *cobra.Command {
	return &cobra.Command{
		Use:   "recording ID",
		Short: "Write a session's recording as a cast for asciinema",
		Long: "Write a session's recording as a cast for asciinema.\n\n" +
			"ID is CONNECTION-CHANNEL, a connection that has one recording, or the audit log's field `recording`.",
		Example: "  ssm-gatewayd recording 5orqxqjssjucs3ua-1 >session.cast\n  asciinema play session.cast",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, objects, err := file.openStore()
			if err != nil {
				return err
			}
			archive := recording.NewArchive(objects, cfg.StateDir, func() config.Recordings { return cfg.Recordings })
			warnings, err := archive.Export(cmd.Context(), args[0], cmd.OutOrStdout())
			for _, warning := range warnings {
				cmd.PrintErrln("ssm-gatewayd: warning:", warning)
			}
			return err
		},
	}
}
