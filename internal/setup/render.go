package setup

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/store"
)

const banner = openssh.SetupBanner

// forOlderSSH starts a block that only an ssh without KnownHostsCommand enters. Such an ssh
// may share the file, and would refuse it for every host.
const forOlderSSH = `# Before 8.5, ssh knows neither KnownHostsCommand nor comments after a pattern.
Host older-ssh.invalid # *`

// configText builds a file in ssh's format.
type configText struct {
	strings.Builder
	err error
}

func (t *configText) block(header string, options []openssh.Option) {
	_, _ = fmt.Fprintf(t, "\n%s\n", header)
	for _, option := range options {
		if strings.ContainsFunc(option.Value, unicode.IsControl) {
			t.err = fmt.Errorf("%s cannot hold a control character: %q", option.Name, option.Value)
		}
		_, _ = fmt.Fprintf(t, "    %s %s\n", option.Name, option.Value)
	}
}

// A family is the hosts that get one set of options.
type family struct {
	patterns []string
	options  []openssh.Option
}

// families puts the general block last, since ssh keeps the first value that it finds.
func (s *Setup) families(blocks []Block, forAlias bool) []family {
	var families []family
	for _, block := range generalLast(blocks) {
		options := s.routeOptions(block, forAlias)
		forNames := s.reuseForNames(block)
		if forNames == nil {
			forNames = []openssh.Option{openssh.NoReuse}
		}
		families = append(families, family{openssh.NamePatterns(block.Suffix), slices.Concat(options, forNames)})
		if block.Suffix == "" {
			families = append(families, family{openssh.IDPatterns(), slices.Concat(options, s.reuseForIDs(block))})
		}
	}
	return families
}

func generalLast(blocks []Block) []Block {
	return slices.SortedFunc(slices.Values(blocks), func(a, b Block) int { return strings.Compare(b.Suffix, a.Suffix) })
}

func (s *Setup) routeOptions(block Block, forAlias bool) []openssh.Option {
	route := block.Route
	route.ForAlias = forAlias
	if forAlias && !s.isDefault {
		route.Flags = append(slices.Clone(route.Flags), configFlag+s.config)
	}
	return s.forBothBuilds(block, route.Options(s.SSH, s.Program))
}

func (s *Setup) reuseForIDs(block Block) []openssh.Option {
	if !block.Reuse {
		return nil
	}
	return s.SSH.Reuse(s.sshDir, "ssm-")
}

// reuseForNames names the socket after the flags too, so that a connection is not found
// again once the block has been set up for another account.
func (s *Setup) reuseForNames(block Block) []openssh.Option {
	if !block.Reuse || !block.Bound {
		return nil
	}
	return s.SSH.Reuse(s.sshDir, "ssm-"+store.Name(block.Route.Flags...)[:6])
}

// renderRoutes writes the file that is included first.
func (s *Setup) renderRoutes(blocks []Block, found survey) (string, error) {
	var text configText
	text.WriteString(banner)
	if s.SSH.HasKnownHostsCommand() {
		// ssh heeds the first IgnoreUnknown alone, so ours repeats the user's.
		ignored := append([]string{"KnownHostsCommand"}, found.ignoredOptions...)
		text.block(forOlderSSH, []openssh.Option{{Name: "IgnoreUnknown", Value: strings.Join(ignored, ",")}})
	}
	for _, alias := range found.aliases {
		text.block("Host "+strings.Join(alias.patterns, " "), alias.options)
	}
	for _, family := range s.families(blocks, false) {
		text.block("Host "+strings.Join(family.patterns, " "), family.options)
	}
	text.block("Host *", nil) // for those who paste this above options of their own

	encoded, err := json.Marshal(record{recordVersion, generalLast(blocks)})
	if err != nil {
		return "", err
	}
	return text.String() + "\n" + recordPrefix + string(encoded) + "\n", text.err
}

// renderAliases writes the file that is included last, where Match sees the HostName
// that the user's own blocks have set. `Match final` would see it from anywhere, but
// makes ssh read everything twice for every host, which changes unrelated settings.
func (s *Setup) renderAliases(blocks []Block, found survey) (string, error) {
	exceptions := ""
	if len(found.ownWay) > 0 {
		exceptions = " !originalhost " + strings.Join(found.ownWay, ",")
	}
	var text configText
	text.WriteString(banner)
	for _, family := range s.families(blocks, true) {
		text.block("Match host "+strings.Join(family.patterns, ",")+exceptions, family.options)
	}
	s.renderUsers(&text, blocks, exceptions)
	return text.String(), text.err
}
