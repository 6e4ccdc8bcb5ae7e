package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/migrate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

func newMigrateCommand(file *configFile) *cobra.Command {
	var from string
	command := &cobra.Command{
		Use:   "migrate",
		Short: "Copy the state folder into the store in S3, and verify it",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := file.load()
			if err != nil {
				return err
			}
			if !config.Store.InS3() {
				return &hint.Error{
					Problem: string(*file) + " names no bucket",
					Hint:    "Add `store: s3://BUCKET/PREFIX` to it, or to a copy that you give with --config.",
				}
			}
			objects, err := gateway.OpenStore(config)
			if err != nil {
				return err
			}
			return runMigration(cmd, store.Folder(cmp.Or(from, config.StateDir)), objects)
		},
	}
	command.Flags().StringVar(&from, "from", "", "the `folder` to copy, if not state_dir")
	return command
}

func runMigration(cmd *cobra.Command, from store.Folder, to store.Store) error {
	uncopied, err := migrate.Uncopied(from)
	if err != nil {
		return err
	}
	counts := map[migrate.Outcome]int{}
	err = migrate.Run(cmd.Context(), from, to, func(result migrate.Result) {
		counts[result.Outcome]++
		if result.Reason != nil {
			cmd.PrintErrf("ssm-gatewayd: did not copy %q: %v\n", result.Key, result.Reason)
		}
	})
	summary := fmt.Sprintf("%d copied and verified, %d copied before, %d superseded, %d refused.\n",
		counts[migrate.Copied], counts[migrate.CopiedBefore], counts[migrate.Superseded], counts[migrate.Refused])
	if len(uncopied) > 0 {
		summary += "No part of a store, and so not copied: " + strings.Join(uncopied, ", ") + "\n"
	}
	_, printErr := fmt.Fprint(cmd.OutOrStdout(), summary)
	switch {
	case err != nil:
		return &hint.Error{Problem: err.Error(), Hint: "Nothing is lost. Run it again to carry on.", Err: err}
	case counts[migrate.Refused] > 0:
		return &hint.Error{
			Problem: "some files were not copied",
			Hint: "Remove from the folder those that you do not want, and run it again. " +
				"To drop an instance's pin on both sides, run `ssm-gatewayd forget INSTANCE-ID`.",
		}
	case len(counts) == 0:
		cmd.PrintErrf("ssm-gatewayd: warning: %s has no pins or records; name another folder with --from\n", from)
	}
	return printErr
}
