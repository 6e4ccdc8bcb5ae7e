package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/migrate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/operate"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newMigrateCommand(operator *operator) *cobra.Command {
	var from string
	var accept bool
	command := &cobra.Command{
		Use:     "migrate",
		Short:   "Sign an older gateway's records, and copy the state folder to S3",
		Example: "  ssm-gatewayd migrate\n  ssm-gatewayd migrate --from /mnt/old-state",
		Args:    usage.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := operator.openWithHostKey()
			if err != nil {
				return err
			}
			if from != "" && site.Records.IsLocal() {
				return &hint.Error{
					Problem: string(*operator.file) + " names no bucket",
					Hint:    "Add `store: s3://BUCKET/PREFIX` to it, or to a copy that you give with --config.",
				}
			}
			var copyErr error
			if !site.Records.IsLocal() {
				copyErr = runMigration(cmd, store.Folder(cmp.Or(from, site.Config.StateDir)), site.Records)
			}
			if copyErr != nil && !errors.Is(copyErr, errNotAllCopied) {
				return copyErr
			}
			return errors.Join(copyErr, runSigning(cmd, site, accept))
		},
	}
	command.Flags().StringVar(&from, "from", "", "the `folder` to copy, if not state_dir")
	command.Flags().BoolVar(&accept, "accept-unsigned", false,
		"take the unsigned pins, history and recordings that are there now for an older gateway's")
	return command
}

func runSigning(cmd *cobra.Command, site *operate.Site, accept bool) error {
	ctx, notice := cmd.Context(), history.Order{Kind: audit.Migrate}
	if accept {
		notice.Text = "--accept-unsigned"
	}
	if err := site.Note(ctx, notice); err != nil {
		return err
	}
	if accept {
		count, err := migrate.Accept(ctx, site.Records)
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintf(cmd.OutOrStdout(), "%d more unsigned records accepted.\n", count)
	}
	count := 0
	var refusals []error
	err := migrate.Sign(ctx, site.Records, func(_ string, refusal error) {
		if refusal == nil {
			count++
		} else {
			refusals = append(refusals, refusal)
		}
	})
	if len(refusals) > 0 {
		refusals = append(refusals, &hint.Error{
			Problem: "some pins or sign-ins were not signed",
			Hint: "Remove a pin with `forget`; its user replaces a sign-in by signing in. " +
				"If an older gateway made those pins, give --accept-unsigned.",
		})
	}
	_, printErr := fmt.Fprintf(cmd.OutOrStdout(), "%d pins and sign-ins signed.\n", count)
	return errors.Join(append(refusals, err, printErr)...)
}

var errNotAllCopied = &hint.Error{
	Problem: "some files were not copied",
	Hint: "Remove from the folder those that you do not want, and run it again. " +
		"To drop an instance's pin on both sides, run `ssm-gatewayd forget INSTANCE-ID`.",
}

func runMigration(cmd *cobra.Command, from store.Folder, to *signed.Store) error {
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
	case signed.IsFault(err):
		return err
	case err != nil:
		return &hint.Error{Problem: err.Error(), Hint: "Nothing is lost. Run it again to carry on.", Err: err}
	case counts[migrate.Refused] > 0:
		return errNotAllCopied
	case len(counts) == 0 && cmd.Flags().Changed("from"):
		cmd.PrintErrf("ssm-gatewayd: warning: %s has no pins or records\n", from)
	}
	return printErr
}
