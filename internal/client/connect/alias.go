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
		configured := openssh.ParentSettings(ctx)
		if err := chosen.CheckReuse(configured); err != nil && !isPlainMaster(configured) {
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
	return chosen.CheckReuse(configured)
}

// isPlainMaster is true for `ssh -M -S FILE`, which looks for no connection, and is used only by whoever names that
// file. A path with a token is found again by the host's name.
func isPlainMaster(configured openssh.Settings) bool {
	_, line, _ := openssh.Parent()
	path := line.ControlPath()
	return configured.Get("controlmaster") == "true" && path != "" && !strings.Contains(path, "%")
}
