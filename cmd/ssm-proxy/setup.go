package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

type setupFlags struct {
	print, undo, refresh, reuse bool
	allProfiles                 bool
	config, pluginDir           string
}

func newSetupCommand() *cobra.Command {
	var f setupFlags
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Configure ssh",
		Long: "Write ssh's options for ids, *.ssm names and their aliases to files of our own, and include those in " +
			"ssh's configuration. Global flags are written into the ProxyCommand. " +
			"With --suffix they apply to *.SUFFIX.ssm only.",
		Example: "  ssm-proxy setup\n" +
			"  ssm-proxy setup --all-profiles --regions eu-west-1,us-east-1\n" +
			"  ssm-proxy setup --suffix prod --profile prod --region eu-west-1",
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return runSetup(cmd, f) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.print, "print", false, "print the options, and change nothing")
	flags.BoolVar(&f.undo, "undo", false, "remove the set-up, or with --suffix that part of it")
	flags.BoolVar(&f.refresh, "refresh", false, "write the files again, with the flags that they were set up with")
	flags.BoolVar(&f.reuse, "reuse", false, "keep connections for five minutes, where a host can mean only one machine")
	flags.BoolVar(&f.allProfiles, "all-profiles", false, "give each AWS profile a suffix: web.PROFILE.ssm")
	flags.StringVar(&f.config, "ssh-config", setup.DefaultConfig, "ssh's configuration `file`")
	flags.StringVar(&f.pluginDir, "plugin", "",
		"instead of configuring ssh, link session-manager-plugin in this `folder` to ssm-proxy")
	return cmd
}

func runSetup(cmd *cobra.Command, f setupFlags) error {
	ctx, sources := cmd.Context(), sourcesOf(cmd)
	chosen, err := sources.Settings(ctx, settings.ToRecord, target.Destination{})
	if err != nil {
		return err
	}
	options := chosen.Options
	if f.print && f.undo {
		return usageError(cmd, errors.New("--print and --undo do not go together"))
	}
	if f.refresh && (f.undo || f.reuse || f.allProfiles || len(sources.Flags) > 0) {
		return usageError(cmd, errors.New("--refresh keeps the flags that are set up, and takes no others"))
	}
	if f.allProfiles && (options.Profile != "" || options.Suffix != "" || f.pluginDir != "") {
		return usageError(cmd, errors.New("--all-profiles does not go with --profile, --suffix or --plugin"))
	}
	if options.Region != "" && len(options.Regions) > 0 {
		return usageError(cmd, errors.New("--region and --regions do not go together"))
	}
	s := setup.Setup{Out: cmd.OutOrStdout(), State: statedir.Default()}
	if s.Program, err = openssh.Program(); err != nil {
		return err
	}
	if f.pluginDir != "" && f.undo {
		return s.UnlinkPlugin(f.pluginDir)
	} else if f.pluginDir != "" {
		return s.LinkPlugin(f.pluginDir, f.print)
	}
	if s.SSH, err = openssh.Find(ctx); err != nil {
		return err
	}
	if err := s.Locate(ctx, f.config); err != nil {
		return err
	}

	if !f.undo && !f.refresh {
		seen := sources.Flags
		if f.print {
			seen = chosen.Flags
		}
		if err := chosen.CheckRecordable(seen, sources.Profiles()); err != nil {
			return err
		}
	}
	route, err := chosen.Flags.Route()
	if err != nil {
		return err
	}
	change := setup.Set(setup.Block{Suffix: options.Suffix, Route: route, Bound: options.Bound(), Reuse: f.reuse})
	if f.refresh {
		change = setup.Keep
	}
	var generalFlags settings.Flags
	if f.allProfiles && !f.undo {
		generalFlags = chosen.Flags.Without("region", "regions")
		notes := s.Out
		if f.print {
			notes = cmd.ErrOrStderr()
		}
		existing, err := s.Blocks()
		if err != nil {
			return err
		}
		blocks, err := profileBlocks(chosen, existing, f.reuse, notes)
		if err != nil {
			return err
		}
		change = setup.SetProfiles(blocks, notes)
	}
	var general setup.Block
	if general.Route, err = generalFlags.Route(); err != nil {
		return err
	}
	switch {
	case f.print:
		return s.Print(ctx, change, general)
	case f.undo && f.allProfiles:
		return s.UndoProfiles(ctx)
	case f.undo && options.Suffix != "":
		return s.UndoSuffix(ctx, options.Suffix)
	case f.undo:
		return s.Undo(ctx)
	}
	return s.Apply(ctx, change, general)
}
