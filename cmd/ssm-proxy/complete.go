package main

import (
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/complete"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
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
	if strings.ContainsAny(typed, `/\`) && !isRemotePath(typed) || strings.IndexAny(typed, ".~") == 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	if isRemotePath(typed) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	offers := offerTargets(cmd, typed, false, ":")
	if len(offers) == 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return append(offers, complete.Files(typed)...), cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
}

// isRemotePath takes a single letter before the colon for a drive.
func isRemotePath(operand string) bool {
	before, _, found := strings.Cut(operand, ":")
	return found && len(before) > 1 && !strings.ContainsAny(before, `/\`)
}

// offerTargets completes [USER@]TARGET, and puts ending after each offer.
func offerTargets(cmd *cobra.Command, typed string, several bool, ending string) []cobra.Completion {
	pressed := time.Now()
	sources := sourcesOf(cmd)
	current, _ := envUnder(sources, "") // A name with a suffix may be right where a bare one is refused.
	request := complete.Request{
		Pressed:  pressed,
		Typed:    typed[strings.LastIndex(typed, "@")+1:],
		Several:  several,
		Current:  current,
		BySuffix: map[string]*cli.Env{},
	}
	blocks, _ := sources.Blocks() // A completion has nowhere to report a failure.
	for _, block := range blocks {
		if block.Suffix != "" {
			request.BySuffix[block.Suffix], _ = envUnder(sources, block.Suffix)
		}
	}
	var offers []cobra.Completion
	for _, offer := range complete.Targets(cmd.Context(), request) {
		// Shells drop an offer that does not start with what was typed, in the same case.
		text := typed + offer.Text[len(request.Typed):] + ending
		offers = append(offers, cobra.CompletionWithDesc(text, offer.Description))
	}
	return offers
}

// envUnder returns the Env that a command would have for a name with a suffix, or with none.
func envUnder(sources *cli.Sources, suffix string) (*cli.Env, error) {
	var destination target.Destination
	if suffix != "" {
		destination.Host = "name." + suffix + ".ssm"
	}
	in, err := sources.Input(settings.ToReach, destination)
	if err != nil {
		return nil, err
	}
	chosen, err := settings.Resolve(in)
	if err != nil {
		return nil, err
	}
	return cli.New(chosen.Options), nil
}

func newFetchNamesCommand() *cobra.Command {
	return &cobra.Command{
		Use:    complete.FetchCommand,
		Hidden: true,
		Args:   arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The cache is worth filling even after the reader of stdout has gone.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			chosen, err := settingsFor(cmd, settings.ToRecord)
			if err != nil {
				return err
			}
			return complete.Fetch(cmd.Context(), cli.New(chosen.Options), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
