package connect

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/settings"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Alias is a Host block of the user's whose HostName leads to an instance.
type Alias struct {
	Name      string // empty if there is none
	SSHConfig string // empty for ssh's own
}

// checkSuffix catches an alias that has been pointed at another account since setup gave it a suffix's flags.
func (a Alias) checkSuffix(suffix, host string) error {
	if a.Name == "" || suffix == "" || strings.HasSuffix(host, "."+suffix+".ssm") {
		return nil
	}
	return &hint.Error{
		Problem: fmt.Sprintf("%s was set up for *.%s.ssm, but now leads to %s", a.Name, suffix, host),
		Hint:    settings.HintRefresh,
	}
}

// checkSSH refuses settings of the ssh that runs us which would let this login work, and do harm later.
// An alias that was added since setup ran has the user's own, ahead of ours.
func checkSSH(ctx context.Context, chosen settings.Settings, alias Alias) error {
	if !chosen.IsFixed {
		if err := chosen.CheckReuse(openssh.ParentSettings(ctx)); err != nil {
			return err
		}
	}
	if alias.Name == "" {
		return nil
	}
	ssh, _, _ := openssh.Parent()
	ssh.Path = cmp.Or(ssh.Path, "ssh")
	configured := ssh.SettingsIfKnown(ctx, openssh.CommandLineFor(alias.SSHConfig, alias.Name))
	if configured.AddsKeysToAgent() && chosen.UsesEphemeralKey() {
		return &hint.Error{
			Problem: "for " + alias.Name + ", ssh's AddKeysToAgent would fill the agent with spent keys",
			Hint:    settings.HintRefresh,
		}
	}
	chosen.IsAlias = true
	return chosen.CheckReuse(configured)
}
