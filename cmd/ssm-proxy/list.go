package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/fleet"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

type listFlags struct {
	json, quiet, all bool
	tags             []string
}

func newListCommand() *cobra.Command {
	var f listFlags
	cmd := &cobra.Command{
		Use:   "list [FILTER]",
		Short: "Show instances",
		Long: `Show the current account's instances. FILTER is a part of a name, a tag's value,
the start of an id or an address, KEY=VALUE[,KEY=VALUE...] or asg:NAME.`,
		Example: "  ssm-proxy list web --tags Env,Team\n" +
			"  ssm-proxy list --all Env=prod,Role=db -q",
		Args:              arguments(0, 1),
		ValidArgsFunction: completeTargets(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.quiet && (f.json || len(f.tags) > 0) {
				return usageError(cmd, errors.New("-q prints only ids, and goes with neither --json nor --tags"))
			}
			filter := strings.Join(args, "")
			if len(args) > 0 && filter == "" {
				// An unset variable in a script must not select the whole fleet.
				return usageError(cmd, errors.New("the filter is empty"))
			}
			env, listing, err := search(cmd, filter, f.all)
			if err != nil {
				return err
			}
			if listing.Failed() {
				return listing.Report(env)
			}
			if err := f.write(cmd.OutOrStdout(), listing); err != nil {
				return err
			}
			if err := listing.Report(env); err != nil {
				return err
			}
			if len(listing.Instances) > 0 {
				tellWhatIsLeftOut(env, f.all)
				return nil
			}
			if filter != "" {
				return nothingMatched(env, listing, filter)
			}
			// An empty account is no failure, but a person has more likely looked in the wrong region.
			if !f.json && !f.quiet {
				env.Out.Notef("no instance was found %s", whereSearched(env, listing))
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.all, "all", false, "cover every account and region that is set up")
	flags.StringSliceVar(&f.tags, "tags", nil, "add a column for each of these `keys`, with commas between them")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print only ids")
	flags.BoolVar(&f.json, "json", false, "print JSON, for scripts")
	return cmd
}

// search lists what a filter matches or, if that is nothing and the filter is an alias, the alias's machine.
func search(cmd *cobra.Command, filter string, all bool) (*cli.Env, fleet.Listing, error) {
	extent, use, err := extentOf(cmd, all)
	if err != nil {
		return nil, fleet.Listing{}, err
	}
	sources, word := sourcesOf(cmd), target.Destination{Host: filter}
	in, err := sources.Input(use, word)
	if err != nil {
		return nil, fleet.Listing{}, err
	}

	var env *cli.Env
	var listing fleet.Listing
	chosen, err := settings.Resolve(in)
	if err == nil && !chosen.IsAlias {
		env = envOf(cmd, chosen)
		if listing, err = fleet.Search(cmd.Context(), env, chosen.Query, extent); len(listing.Instances) > 0 {
			return env, listing, err
		}
	}
	alias, aliasErr := sources.Settings(cmd.Context(), use, word)
	if !alias.IsAlias || len(listing.Failures) > 0 && !listing.Failed() {
		return env, listing, cmp.Or(err, aliasErr)
	}
	env = envOf(cmd, alias)
	return env, fleet.SearchExactly(cmd.Context(), env, alias.Query), nil
}

// tellWhatIsLeftOut names the regions that are set up for the current account, and that a listing does not cover.
func tellWhatIsLeftOut(env *cli.Env, all bool) {
	if query := env.Options.Query(""); !all && !env.Options.FixesRegion && len(env.LeftOut(query)) > 0 {
		env.Out.Notef("listed %s", env.Coverage(query))
	}
}

func (f listFlags) write(out io.Writer, listing fleet.Listing) (err error) {
	var text string
	switch {
	case f.json:
		text, err = fleet.JSON(listing.Instances)
	case f.quiet:
		text = listing.IDs()
	default:
		text = fleet.Table(listing.Instances, f.all, f.tags)
	}
	if err == nil {
		_, err = io.WriteString(out, text)
	}
	return err
}

func whereSearched(env *cli.Env, listing fleet.Listing) string {
	if len(listing.Places) == 1 {
		return env.Describe(listing.Places[0].Scope)
	}
	return fmt.Sprintf("in any of the %d regions searched", len(listing.Places))
}

func nothingMatched(env *cli.Env, listing fleet.Listing, filter string) error {
	return &hint.Error{
		Problem: fmt.Sprintf("no instance matches %q %s", filter, whereSearched(env, listing)),
		Hint:    "Try a part of the name; no character is a wildcard. --all covers every account that is set up.",
	}
}
