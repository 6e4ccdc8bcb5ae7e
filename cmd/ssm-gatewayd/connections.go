package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

func newConnectionsCommand(file *configFile) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "connections",
		Short:   "Show who is connected, on every replica",
		Example: "  ssm-gatewayd connections --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, objects, err := file.openStore()
			if err != nil {
				return err
			}
			replicas, err := history.Replicas(cmd.Context(), objects)
			if len(replicas) == 0 {
				return cmp.Or(err, errNoReplica())
			}
			var open []history.Summary
			for _, replica := range replicas {
				if !replica.IsSilent() {
					open = append(open, replica.Open()...)
				} else if count := len(replica.Open()); count > 0 {
					cmd.PrintErrf("ssm-gatewayd: warning: replica %s has not reported since %s; "+
						"its %d connections are left out.\n", replica.Name, replica.Updated.Format(time.RFC3339), count)
				}
			}
			slices.SortFunc(open, history.ByStart)
			return errors.Join(err, printSummaries(cmd.OutOrStdout(), open, asJSON, openColumns))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, for scripts")
	return cmd
}

// errNoReplica keeps the wrong configuration from passing for a gateway that nobody uses.
func errNoReplica() error {
	return &hint.Error{
		Problem: "no replica is reporting to this store",
		Hint:    "Check that the gateway is running, and that --config names its file.",
	}
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
