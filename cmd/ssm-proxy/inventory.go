package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/ansible"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

type inventoryFlags struct {
	host           string
	all, longNames bool
}

func newInventoryCommand() *cobra.Command {
	var f inventoryFlags
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "Be an Ansible inventory script",
		Long: `Print the current account's instances for Ansible, with the ssh options that
reach them. Global flags are passed on to connect.`,
		Example: "  ssm-proxy inventory --profile prod\n  ssm-proxy inventory --all",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runInventory(cmd, f) },
	}
	flags := cmd.Flags()
	flags.Bool("list", true, "print every host, as Ansible asks")
	flags.StringVar(&f.host, "host", "", "print the variables of one `host`")
	flags.BoolVar(&f.all, "all", false, "cover every account and region that is set up")
	flags.BoolVar(&f.longNames, "long-names", false,
		"call every host NAME.ACCOUNT.REGION, and make NAME a group, for inventories that are merged")
	return cmd
}

func runInventory(cmd *cobra.Command, f inventoryFlags) (err error) {
	request := ansible.Request{LongNames: f.longNames}
	if request.SSH, err = openssh.Find(cmd.Context()); err != nil {
		return err
	}
	if request.Program, err = openssh.Program(); err != nil {
		return err
	}
	env, listing, err := search(cmd, "", f.all)
	if err != nil {
		return err
	}
	// A part is not printed: its short names could mean other machines than they do in the whole.
	if err := listing.Report(env); err != nil {
		return err
	}
	request.Instances = listing.Instances
	if request.Routes, err = inventoryRoutes(cmd, listing, f.all); err != nil {
		return err
	}

	inventory, err := ansible.Make(cmd.Context(), env, request)
	if err != nil {
		return err
	}
	var printed any = inventory.Script()
	if f.host != "" {
		printed = inventory.VarsOf(f.host)
	}
	text, err := safetext.JSON(printed)
	if err == nil {
		_, err = io.WriteString(cmd.OutOrStdout(), text)
	}
	return err
}

// inventoryRoutes leaves out what setup gave ssh with no suffix, unless every account is covered.
func inventoryRoutes(cmd *cobra.Command, listing fleet.Listing, all bool) (map[string]openssh.Route, error) {
	if all {
		return routesOf(cmd, listing)
	}
	chosen, err := settingsFor(cmd, settings.ToReach)
	if err != nil {
		return nil, err
	}
	route, err := chosen.Flags.Anywhere().Route()
	return map[string]openssh.Route{chosen.Suffix: route}, err
}
