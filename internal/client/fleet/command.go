package fleet

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/ssm-proxy/ssm-proxy/internal/client/cli"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Command is what list, hosts and inventory share.
type Command struct {
	Out     report.Output
	Sources *sources.Reader
	// All covers every account that is set up.
	All bool
}

// A Format says how list prints.
type Format struct {
	JSON, Quiet bool
	Tags        []string // each gets a column
}

// List is the list command.
func (c Command) List(ctx context.Context, filter string, format Format) error {
	env, listing, err := c.Find(ctx, filter)
	if err != nil {
		return err
	}
	if listing.Failed() {
		return listing.Report(env)
	}
	text := Table(listing.Instances, c.All, format.Tags)
	if format.Quiet {
		text = listing.IDs()
	} else if format.JSON {
		text, err = JSON(listing.Instances)
	}
	if err == nil {
		_, err = io.WriteString(c.Out.Stdout, text)
	}
	if err == nil {
		err = listing.Report(env)
	}
	switch {
	case err != nil:
		return err
	case len(listing.Instances) > 0:
		c.noteRegionsLeftOut(env)
	case filter != "":
		return &hint.Error{
			Problem: fmt.Sprintf("no instance matches %q %s", filter, whereSearched(env, listing)),
			Hint:    "Try a part of the name; no character is a wildcard. --all covers every account that is set up.",
		}
	case !format.JSON && !format.Quiet:
		// An empty account is no failure, but a person has more likely looked in the wrong region.
		c.Out.Notef("no instance was found %s", whereSearched(env, listing))
	}
	return nil
}

// Hosts is the hosts command.
func (c Command) Hosts(ctx context.Context) error {
	ssh, program, err := openssh.FindWithProgram(ctx)
	if err != nil {
		return err
	}
	env, listing, err := c.Find(ctx, "")
	if err != nil {
		return err
	}
	if listing.Failed() {
		return listing.Report(env)
	}
	routes, err := c.Routes(ctx, listing)
	if err != nil {
		return err
	}
	entries, err := Hosts(listing.Instances, routes, ssh, program)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(c.Out.Stdout, entries); err != nil {
		return err
	}
	c.noteRegionsLeftOut(env)
	return listing.Report(env)
}

// Find lists what a filter matches or, if that is nothing and the filter is an alias, the alias's machine.
func (c Command) Find(ctx context.Context, filter string) (env *cli.Env, listing Listing, err error) {
	extent, use, word := Extent{}, settings.ToReach, target.Destination{Host: filter}
	if c.All {
		extent, use = Extent{All: true, Regions: c.Sources.Flags.Regions()}, settings.ForAccount
	}
	in, err := c.Sources.Input(use, word)
	if err != nil {
		return nil, listing, err
	}
	chosen, err := settings.Resolve(in)
	if err == nil && !chosen.IsAlias {
		env = cli.New(c.Out, chosen.Options)
		if listing, err = Search(ctx, env, chosen.Query, extent); len(listing.Instances) > 0 {
			return env, listing, err
		}
	}
	alias, aliasErr := c.Sources.Settings(ctx, use, word)
	if !alias.IsAlias || len(listing.Failures) > 0 && !listing.Failed() {
		return env, listing, cmp.Or(err, aliasErr)
	}
	env = cli.New(c.Out, alias.Options)
	return env, SearchExactly(ctx, env, alias.Query), nil
}

// Routes gives each suffix in a listing the flags that it was set up with, and over those the stated ones.
func (c Command) Routes(ctx context.Context, listing Listing) (map[string]openssh.Route, error) {
	stated, err := c.Sources.Settings(ctx, settings.ToRecord, target.Destination{})
	if err != nil {
		return nil, err
	}
	blocks, _ := c.Sources.Blocks() // Find has read them.
	routes := map[string]openssh.Route{}
	for _, place := range listing.Places {
		if routes[place.Suffix], err = stated.FlagsFor(blocks, place.Suffix).Route(); err != nil {
			return nil, err
		}
	}
	return routes, nil
}

// noteRegionsLeftOut names the regions that are set up for the current account, and that a listing does not cover.
func (c Command) noteRegionsLeftOut(env *cli.Env) {
	if query := env.Options.Query(""); !c.All && !env.Options.FixesRegion && len(env.LeftOut(query)) > 0 {
		c.Out.Notef("listed %s", env.Coverage(query))
	}
}

func whereSearched(env *cli.Env, listing Listing) string {
	if len(listing.Places) == 1 {
		return env.Describe(listing.Places[0].Scope)
	}
	return fmt.Sprintf("in any of the %d regions searched", len(listing.Places))
}
