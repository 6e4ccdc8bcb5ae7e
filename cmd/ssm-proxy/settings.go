package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

func sourcesOf(cmd *cobra.Command) *cli.Sources {
	return cli.NewSources(settings.Given(cmd.Root().PersistentFlags()))
}

// settingsFor returns the settings of a command that has no target.
func settingsFor(cmd *cobra.Command, use settings.Use) (settings.Settings, error) {
	return sourcesOf(cmd).Settings(cmd.Context(), use, target.Destination{})
}

// settingsToReach returns the settings for a [USER@]TARGET.
func settingsToReach(cmd *cobra.Command, word string) (settings.Settings, error) {
	destination, err := target.ParseDestination(word)
	if err != nil {
		return settings.Settings{}, err
	}
	return sourcesOf(cmd).Settings(cmd.Context(), settings.ToReach, destination)
}

// settingsWithNoUser is settingsToReach for a command that does not log in.
func settingsWithNoUser(cmd *cobra.Command, word string) (settings.Settings, error) {
	if destination, err := target.ParseDestination(word); err == nil && destination.User != "" {
		return settings.Settings{}, &hint.Error{
			Problem: fmt.Sprintf("%s cannot log in as %q: Session Manager chooses the user", cmd.Name(), destination.User),
			Hint:    "Leave out USER@, or use `ssm-proxy ssh`. For a Name tag with an @, write Name=NAME.",
		}
	}
	return settingsToReach(cmd, word)
}

// portFor prefers the port that is given, and then an alias's.
func portFor(given string, isGiven bool, chosen settings.Settings) (int, error) {
	if !isGiven && chosen.Port != 0 {
		return chosen.Port, nil
	}
	return target.ParsePort(given)
}

// extentOf reads what --all covers, and so what the command does with its settings.
func extentOf(cmd *cobra.Command, all bool) (fleet.Extent, settings.Use, error) {
	if !all {
		return fleet.Extent{}, settings.ToReach, nil
	}
	flags := sourcesOf(cmd).Flags
	for _, name := range []string{"profile", "suffix"} {
		if flags.Has(name) {
			return fleet.Extent{}, 0, usageError(cmd, fmt.Errorf("--all covers every account, so --%s contradicts it", name))
		}
	}
	return fleet.Extent{All: true, Regions: flags.Regions()}, settings.ForAccount, nil
}

func allFlags(flags *pflag.FlagSet) (all []*pflag.Flag) {
	flags.VisitAll(func(flag *pflag.Flag) { all = append(all, flag) })
	return all
}
