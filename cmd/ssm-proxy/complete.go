package main

import (
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/complete"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

// completeTarget offers, for the first argument, names that stand for one machine.
func completeTarget() cobra.CompletionFunc { return completeFirst(false) }

// completeTargets also offers names that several machines share.
func completeTargets() cobra.CompletionFunc { return completeFirst(true) }

func completeFirst(several bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return offerTargets(cmd, typed, several, ""), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeOperand offers both sides of a copy: TARGET: and local files.
func completeOperand(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if strings.ContainsAny(typed, `/\`) && !complete.IsRemotePath(typed) || strings.IndexAny(typed, ".~") == 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	if complete.IsRemotePath(typed) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	offers := offerTargets(cmd, typed, false, ":")
	if len(offers) == 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return append(offers, complete.Files(typed)...), cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
}

// offerTargets completes [USER@]TARGET, and puts ending after each offer.
func offerTargets(cmd *cobra.Command, typed string, several bool, ending string) []cobra.Completion {
	var offers []cobra.Completion
	for _, offer := range complete.Targets(cmd.Context(), outputOf(cmd), sourcesOf(cmd), typed, several) {
		offers = append(offers, cobra.CompletionWithDesc(offer.Text+ending, offer.Description))
	}
	return offers
}

func newFetchNamesCommand() *cobra.Command {
	return &cobra.Command{
		Use:    complete.FetchCommand,
		Hidden: true,
		Args:   usage.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The cache is worth filling even after the reader of stdout has gone.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			chosen, err := settingsFor(cmd, settings.ToRecord)
			if err != nil {
				return err
			}
			return complete.Fetch(cmd.Context(), envOf(cmd, chosen), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
