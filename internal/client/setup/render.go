package setup

import (
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
)

const banner = openssh.SetupBanner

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
		forNames, forIDs := append(slices.Clip(options), openssh.NoReuse), options
		if s.reuses(block) {
			forNames = append(forNames, openssh.Reuse()...)
			forIDs = forNames
		}
		families = append(families, family{openssh.NamePatterns(block.Suffix), forNames})
		if block.Suffix == "" {
			families = append(families, family{openssh.IDPatterns(), forIDs})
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

// header starts a block for the hosts as they were typed. A Host line would also be matched against the HostName
// wherever ssh reads its files twice, as it does under Fedora's system file. Text to paste has no Match, though.
func (s *Setup) header(patterns []string) string {
	if s.standsAlone {
		return "Host " + strings.Join(patterns, " ")
	}
	return openssh.Match + " originalhost " + strings.Join(patterns, ",")
}

func (s *Setup) newFile() *openssh.ConfigWriter {
	file := &openssh.ConfigWriter{SSH: s.SSH}
	file.Line(strings.TrimSpace(banner))
	if !s.standsAlone {
		file.Block("# The quotes around Match keep it from programs that would give up on your whole configuration.")
		file.Line(openssh.InertHost)
	}
	return file
}

// renderRoutes writes the file that is included first.
func (s *Setup) renderRoutes(blocks []Block, found survey) (string, error) {
	file := s.newFile()
	if s.SSH.HasKnownHostsCommand() {
		// Only an ssh without KnownHostsCommand enters this block. Such an ssh may share the file, and would refuse it
		// for every host. It heeds the first IgnoreUnknown alone, so ours repeats the user's.
		ignored := append([]string{"KnownHostsCommand"}, found.ignoredOptions...)
		file.Block("# Before 8.5, ssh knows neither KnownHostsCommand nor comments after a pattern.")
		file.Line("Host older-ssh.invalid # *")
		file.Line("    IgnoreUnknown " + strings.Join(ignored, ","))
	}
	s.nameSockets(file, found.kept)
	for _, family := range slices.Concat(found.aliases, s.families(blocks, false)) {
		file.Block(s.header(family.patterns), family.options...)
	}
	file.Block("Host *") // for those who paste this above options of their own
	file.Line("")
	lines, err := recordLines(generalLast(blocks), s.SSH.LongestLine())
	if err != nil {
		return "", err
	}
	for _, line := range lines {
		file.Line(line)
	}
	return file.Text()
}

// renderAliases writes the file that is included last, where Match sees the HostName
// that the user's own blocks have set. `Match final` would see it from anywhere, but
// makes ssh read everything twice for every host, which changes unrelated settings.
func (s *Setup) renderAliases(blocks []Block, found survey) (string, error) {
	header := func(patterns []string) string {
		header := openssh.Match + " host " + strings.Join(patterns, ",")
		if len(found.ownProxy) > 0 {
			header += " !originalhost " + strings.Join(found.ownProxy, ",")
		}
		return header
	}
	file := s.newFile()
	for _, family := range s.families(blocks, true) {
		file.Block(header(family.patterns), family.options...)
	}
	if sshuser.Supports(s.SSH) {
		for _, patterns := range [][]string{openssh.NamePatterns(""), openssh.IDPatterns()} {
			file.Block(header(patterns) + " " + s.chooseUser())
		}
		file.Block(openssh.Match+" all", s.includeUserFiles(sshuser.FilePattern))
	}
	return file.Text()
}
