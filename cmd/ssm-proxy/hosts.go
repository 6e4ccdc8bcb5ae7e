package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
)

func newHostsCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "hosts",
		Short: "Print a Host entry for each instance",
		Long: `Print ssh's configuration for each instance, for editors and ssh's own
completion. An entry names its instance's id, profile and region, so it always
leads to that machine. Global flags are passed on to connect.`,
		Example: "  ssm-proxy hosts --all > ~/.ssh/ssm-hosts   # and in ~/.ssh/config: Include ssm-hosts",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runHosts(cmd, all) },
	}
	cmd.Flags().BoolVar(&all, "all", false, "cover every account and region that is set up")
	return cmd
}

func runHosts(cmd *cobra.Command, all bool) error {
	ssh, err := openssh.Find(cmd.Context())
	if err != nil {
		return err
	}
	program, err := openssh.Program()
	if err != nil {
		return err
	}
	env, listing, err := search(cmd, "", all)
	if err != nil {
		return err
	}
	if listing.Failed() {
		return listing.Report(env)
	}
	routes, err := routesOf(cmd, listing)
	if err != nil {
		return err
	}
	entries, err := fleet.Hosts(listing.Instances, routes, ssh, program)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprint(cmd.OutOrStdout(), entries); err != nil {
		return err
	}
	tellWhatIsLeftOut(env, all)
	return listing.Report(env)
}

// routesOf gives each suffix the flags that it was set up with, and over those the stated ones.
func routesOf(cmd *cobra.Command, listing fleet.Listing) (map[string]openssh.Route, error) {
	stated, err := settingsFor(cmd, settings.ToRecord)
	if err != nil {
		return nil, err
	}
	blocks, err := sourcesOf(cmd).Blocks()
	if err != nil {
		return nil, err
	}
	routes := map[string]openssh.Route{}
	for _, place := range listing.Places {
		if routes[place.Suffix], err = stated.RouteTo(blocks, place.Suffix); err != nil {
			return nil, err
		}
	}
	return routes, nil
}
