package setup

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

func (s *Setup) say(format string, values ...any) { _, _ = fmt.Fprintf(s.Out, format+"\n", values...) }

// reportChanges prints all that now works differently: losing a profile silently could
// mean logging in to another account.
func (s *Setup) reportChanges(p *plan, earlier []Block) {
	for _, old := range earlier {
		current := blockFor(p.blocks, old.sampleName())
		dropped := slices.DeleteFunc(slices.Clone(old.Route.Flags), func(flag string) bool {
			return slices.Contains(current.Route.Flags, flag)
		})
		if len(dropped) > 0 {
			s.say("%s no longer uses %s.", p.describe(old.sampleName()), strings.Join(dropped, " "))
		}
	}
	for _, block := range p.blocks {
		if block.Route.OwnKey && !slices.ContainsFunc(block.Route.Flags, namesAKey) {
			p.note("ssh will offer only your default keys and those that an IdentityFile names. " +
				"For one that is only in your agent, add --public-key FILE.")
		}
	}
	for _, note := range p.notes {
		s.say("%s", note)
	}
	byOptions := map[string][]string{}
	for _, alias := range p.found.aliases {
		var overridden []string
		for _, option := range alias.options {
			overridden = append(overridden, option.Name)
		}
		options := strings.Join(overridden, ", ")
		byOptions[options] = append(byOptions[options], alias.patterns[0])
	}
	for _, options := range slices.Sorted(maps.Keys(byOptions)) {
		s.say("For %s, this puts our %s before yours.", hint.SomeOf(byOptions[options], ", "), options)
	}
	if len(p.found.ownProxy) > 0 {
		s.say("These aliases keep their own proxy: %s.", hint.SomeOf(p.found.ownProxy, " "))
	}
}

func namesAKey(flag string) bool {
	return strings.HasPrefix(flag, "--public-key=") || strings.HasPrefix(flag, "--identity=")
}

// reportLimits prints what was asked for but will not work.
func (s *Setup) reportLimits(p *plan) {
	if !s.SSH.HasKnownHostsCommand() {
		s.say("%s cannot use host-key pins, which need 8.5; it will ask about host keys as usual.", s.SSH)
	}
	if !sshuser.Supports(s.SSH) {
		s.say("ssh for Windows cannot be given each machine's user: write USER@, or use `ssm-proxy ssh`.")
	}
	if len(p.found.kept) == 0 && s.canKeep() {
		s.say("With --reuse, ssh would keep each connection for five minutes, and a repeat would need no login.")
	}
	for _, block := range p.blocks {
		hosts := p.describe(block.sampleName())
		if s.SSH.OS == "windows" && !block.Route.SuitsBothBuilds(s.Program) {
			s.say("For %s, use only %s: Windows's ssh and Git's read a $, a ` or a \\\\ differently.", hosts, s.SSH.Path)
		}
		switch {
		case !block.Reuse:
		case s.SSH.OS == "windows":
			s.say("Connections are not reused: ssh for Windows cannot.")
		case s.standsAlone:
			s.say("Connections are not reused: only the files that setup writes can name them safely.")
		case !s.reuses(block):
			s.say("Connections are not reused: %s is too long a path for ssh's sockets.", s.SSH.Expand(s.sshDir))
		}
	}
}
