package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// HintRefresh is for files that setup should write again.
const HintRefresh = "Run `ssm-proxy setup --refresh`."

// Route is ssh's way through this program with these flags, from any folder.
func (f Flags) Route() (openssh.Route, error) {
	flags, err := f.absolute()
	if err != nil {
		return openssh.Route{}, err
	}
	o, err := flags.Options()
	if err != nil {
		return openssh.Route{}, err
	}
	route := openssh.Route{
		Flags:         flags.Arguments(),
		Identity:      o.IdentityFile(),
		DefaultKeys:   o.Identity == "",
		ResumeTimeout: o.ResumeTimeout,
		OwnKey:        !o.UsesEphemeralKey(),
	}
	if o.PublicKey != "" {
		// Given a public key alone, ssh looks for its other half in the agent.
		route.Identity = o.PublicKey
		if private := strings.TrimSuffix(o.PublicKey, ".pub"); openssh.Exists(private) {
			route.Identity = private
		}
	}
	return route, nil
}

// fixesAccount reports whether the options fix both profile and region, so that a name means one machine.
func (o Options) fixesAccount() bool {
	return o.Profile != "" && (o.Region != "" || len(o.Regions) > 0)
}

// FlagsFor returns the flags for the ids of a suffix, which may be empty: those that it was set up with, and over
// them the stated ones. The caller adds each id's own profile and region.
func (s Settings) FlagsFor(blocks []Block, suffix string) Flags {
	flags := s.Stated
	if at := slices.IndexFunc(blocks, func(block Block) bool { return block.Suffix == suffix }); at >= 0 {
		flags = flags.Over(withValues(blocks[at].Flags))
	}
	return flags.Anywhere()
}

// CheckReuse refuses ssh's settings if they would keep this connection, and find it again when the same word means
// another machine. ssh names a control socket after the host, and knows nothing of AWS profiles.
func (s Settings) CheckReuse(ssh openssh.Settings) error {
	if !ssh.Reuses() || s.IsFixed {
		return nil
	}
	return &hint.Error{
		Problem: fmt.Sprintf("ssh's ControlPath would reuse the connection to %s under any other AWS profile or region",
			s.Query.Word),
		Hint: "If ssh's configuration sets it, run `ssm-proxy setup --refresh`, which makes it safe below our first " +
			"Include. Otherwise name the machine by its id, or give `ssm-proxy setup` both a profile and a region.",
	}
}
