package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

func newHistoryCommand(file *configFile) *cobra.Command {
	var filter history.Filter
	var since string
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "history",
		Short:   "Show who has been connected, and to what",
		Example: "  ssm-gatewayd history --user ann@example.com --since 24h\n  ssm-gatewayd history --instance web-01",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if filter.Since, err = parseSince(since, time.Now()); err != nil {
				return err
			}
			_, objects, err := file.openStore()
			if err != nil {
				return err
			}
			summaries, err := history.Search(cmd.Context(), objects, filter)
			if err != nil && len(summaries) == 0 {
				return err
			}
			return errors.Join(err, printSummaries(cmd.OutOrStdout(), summaries, asJSON, historyColumns))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&filter.User, "user", "", "only this `user`")
	flags.StringVar(&filter.Instance, "instance", "", "only this instance, by its id or the `name` that it had then")
	flags.StringVar(&since, "since", "", "only from this `time` on: 24h, 7d, 2026-01-31 (UTC) or an RFC 3339 time")
	flags.BoolVar(&asJSON, "json", false, "print JSON, for scripts")
	return cmd
}

func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			return now.Add(-time.Duration(days) * 24 * time.Hour), nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, &hint.Error{
		Problem: fmt.Sprintf("--since %q is not a time", text),
		Hint:    "Write 24h, 7d, 2026-01-31 or 2026-01-31T09:00:00Z.",
	}
}
