package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func outputOf(cmd *cobra.Command) report.Output {
	return report.NewOutput(cmd.OutOrStdout(), cmd.ErrOrStderr())
}

func envOf(cmd *cobra.Command, chosen settings.Settings) *cli.Env {
	return cli.New(outputOf(cmd), chosen.Options)
}

func sourcesOf(cmd *cobra.Command) *sources.Reader {
	return sources.New(settings.Given(cmd.Root().PersistentFlags()))
}

// settingsFor returns the settings of a command that has no target.
func settingsFor(cmd *cobra.Command, use settings.Use) (settings.Settings, error) {
	return sourcesOf(cmd).Settings(cmd.Context(), use, target.Destination{})
}

// settingsWithNoUser returns the settings to reach a target, for a command that does not log in.
func settingsWithNoUser(cmd *cobra.Command, word string) (settings.Settings, error) {
	if destination, err := target.ParseDestination(word); err == nil && destination.User != "" {
		return settings.Settings{}, &hint.Error{
			Problem: fmt.Sprintf("%s cannot log in as %q: Session Manager chooses the user", cmd.Name(), destination.User),
			Hint:    "Leave out USER@, or use `ssm-proxy ssh`. For a Name tag with an @, write Name=NAME.",
		}
	}
	return sourcesOf(cmd).ToReach(cmd.Context(), word)
}

func allFlags(flags *pflag.FlagSet) (all []*pflag.Flag) {
	flags.VisitAll(func(flag *pflag.Flag) { all = append(all, flag) })
	return all
}
