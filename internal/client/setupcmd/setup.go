// Package setupcmd is the setup command: it turns flags and AWS's profiles into the blocks that package setup writes.
package setupcmd

import (
	"context"
	"io"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/client/setup"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sources"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Request is setup's own flags.
type Request struct {
	Print, Undo, Refresh, Reuse, AllProfiles bool

	SSHConfig string
	PluginDir string // if it is set, the plugin is linked there, and ssh is left alone
}

// Run changes the set-up, or prints what it would be.
func Run(ctx context.Context, out report.Output, reader *sources.Reader, request Request) error {
	chosen, err := reader.Settings(ctx, settings.ToRecord, target.Destination{})
	if err != nil {
		return err
	}
	if conflict := request.conflict(chosen.Options, reader.Flags); conflict != "" {
		return &hint.Error{Problem: conflict, Hint: "See `ssm-proxy setup --help`."}
	}
	s := setup.Setup{Out: out.Stdout, State: statedir.Default()}
	if s.Program, err = openssh.Program(); err != nil {
		return err
	}
	if request.PluginDir != "" && request.Undo {
		return s.UnlinkPlugin(request.PluginDir)
	} else if request.PluginDir != "" {
		return s.LinkPlugin(request.PluginDir, request.Print)
	}
	if s.SSH, err = openssh.Find(ctx); err != nil {
		return err
	}
	if err := s.Locate(ctx, request.SSHConfig); err != nil {
		return err
	}
	switch {
	case request.Undo && request.AllProfiles:
		return s.UndoProfiles(ctx)
	case request.Undo && chosen.Suffix != "":
		return s.UndoSuffix(ctx, chosen.Suffix)
	case request.Undo:
		return s.Undo(ctx)
	}

	apply, notes, seen := s.Apply, out.Stdout, reader.Flags
	if request.Print {
		apply, notes, seen = s.Print, out.Stderr, chosen.Flags
	}
	change, generalFlags := setup.Keep, settings.Flags{}
	if request.AllProfiles {
		generalFlags = chosen.Flags.Without("region", "regions")
	}
	if !request.Refresh {
		if err := chosen.CheckRecordable(seen, reader.Profiles()); err != nil {
			return err
		}
		if change, err = request.change(&s, chosen, notes); err != nil {
			return err
		}
	}
	general, err := generalFlags.Route()
	if err != nil {
		return err
	}
	return apply(ctx, change, setup.Block{Route: general})
}

// conflict says which flags do not go together, if any.
func (r Request) conflict(options settings.Options, given settings.Flags) string {
	switch {
	case r.Print && r.Undo:
		return "--print and --undo do not go together"
	case r.Refresh && (r.Undo || r.Reuse || r.AllProfiles || len(given) > 0):
		return "--refresh keeps the flags that are set up, and takes no others"
	case r.AllProfiles && (options.Profile != "" || options.Suffix != "" || r.PluginDir != ""):
		return "--all-profiles does not go with --profile, --suffix or --plugin"
	case options.Region != "" && len(options.Regions) > 0:
		return "--region and --regions do not go together"
	}
	return ""
}

// change sets one block, or one for each profile.
func (r Request) change(s *setup.Setup, chosen settings.Settings, notes io.Writer) (setup.Change, error) {
	if !r.AllProfiles {
		route, err := chosen.Flags.Route()
		block := setup.Block{Suffix: chosen.Suffix, Route: route, Reuse: r.Reuse}
		return setup.Set(block), err
	}
	existing, err := s.Blocks()
	if err != nil {
		return nil, err
	}
	blocks, err := profileBlocks(chosen, existing, r.Reuse, notes)
	return setup.SetProfiles(blocks, notes), err
}
