package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/ansible"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/usage"
)

func newListCommand() *cobra.Command {
	var format fleet.Format
	cmd := &cobra.Command{
		Use:   "list [FILTER]",
		Short: "Show instances",
		Long: `Show the current account's instances. FILTER is a part of a name, a tag's value,
the start of an id or an address, KEY=VALUE[,KEY=VALUE...] or asg:NAME.`,
		Example: "  ssm-proxy list web --tags Env,Team\n" +
			"  ssm-proxy list --all Env=prod,Role=db -q",
		Args:              usage.Arguments(0, 1),
		ValidArgsFunction: completeTargets(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if format.Quiet && (format.JSON || len(format.Tags) > 0) {
				return usage.Error(cmd, errors.New("-q prints only ids, and goes with neither --json nor --tags"))
			}
			filter := strings.Join(args, "")
			if len(args) > 0 && filter == "" {
				// An unset variable in a script must not select the whole fleet.
				return usage.Error(cmd, errors.New("the filter is empty"))
			}
			return fleetCommand(cmd).List(cmd.Context(), filter, format)
		},
	}
	flags := cmd.Flags()
	addAllFlag(cmd)
	flags.StringSliceVar(&format.Tags, "tags", nil, "add a column for each of these `keys`, with commas between them")
	flags.BoolVarP(&format.Quiet, "quiet", "q", false, "print only ids")
	flags.BoolVar(&format.JSON, "json", false, "print JSON, for scripts")
	return cmd
}

// addAllFlag adds the --all that fleetCommand reads.
func addAllFlag(cmd *cobra.Command) {
	all := cmd.Flags().Bool("all", false, "cover every account and region that is set up")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range []string{"profile", "suffix"} {
			if *all && cmd.Flags().Changed(name) {
				return usage.Error(cmd, fmt.Errorf("--all covers every account, so --%s contradicts it", name))
			}
		}
		return nil
	}
}

func fleetCommand(cmd *cobra.Command) fleet.Command {
	all, _ := cmd.Flags().GetBool("all")
	return fleet.Command{Out: outputOf(cmd), Sources: sourcesOf(cmd), All: all}
}

func newHostsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hosts",
		Short: "Print a Host entry for each instance",
		Long: `Print ssh's configuration for each instance, for editors and ssh's own
completion. An entry names its instance's id, profile and region, so it always
leads to that machine. Global flags are passed on to connect.`,
		Example: "  ssm-proxy hosts --all > ~/.ssh/ssm-hosts   # and in ~/.ssh/config: Include ssm-hosts",
		Args:    usage.Arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return fleetCommand(cmd).Hosts(cmd.Context()) },
	}
	addAllFlag(cmd)
	return cmd
}

func newInventoryCommand() *cobra.Command {
	var host string
	var longNames bool
	cmd := &cobra.Command{
		Use:   "inventory",
		Short: "Be an Ansible inventory script",
		Long: `Print the current account's instances for Ansible, with the ssh options that
reach them. Global flags are passed on to connect.`,
		Example: "  ssm-proxy inventory --profile prod\n  ssm-proxy inventory --all",
		Args:    usage.Arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return ansible.Print(cmd.Context(), fleetCommand(cmd), host, longNames)
		},
	}
	flags := cmd.Flags()
	flags.Bool("list", true, "print every host, as Ansible asks")
	flags.StringVar(&host, "host", "", "print the variables of one `host`")
	addAllFlag(cmd)
	flags.BoolVar(&longNames, "long-names", false,
		"call every host NAME.ACCOUNT.REGION, and make NAME a group, for inventories that are merged")
	return cmd
}
