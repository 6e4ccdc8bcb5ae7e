package setup

import (
	"path/filepath"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
)

// Windows's own ssh and Git's read the same configuration, and each refuses the other's path for a
// KnownHostsCommand. But only the first finds a file that is included as C:/…. So its line goes in such
// a file, and the line for Git's follows the Include, where it counts only if the file was not found.

// windowsPath is the file that only Windows's own ssh reads.
func (s *Setup) windowsPath() string { return filepath.Join(s.ownDir, "windows") }

// servesBothBuilds is false for a folder on a share, whose path both builds take for absolute.
func (s *Setup) servesBothBuilds() bool {
	own, git := s.SSH.Builds()
	return !s.standsAlone && s.SSH.HasKnownHostsCommand() && own.Spell(s.ownDir) != git.Spell(s.ownDir)
}

// renderWindows returns the file at windowsPath, which is empty where none is needed.
func (s *Setup) renderWindows() string {
	if !s.servesBothBuilds() {
		return ""
	}
	own, _ := s.SSH.Builds()
	lookup := own.LookUpPins(s.Program)
	return banner + lookup.Name + " " + lookup.Value + "\n"
}

// forBothBuilds replaces a block's KnownHostsCommand. The general block's serves every suffix too,
// which spares ssh from reading the file once for each.
func (s *Setup) forBothBuilds(block Block, options []openssh.Option) []openssh.Option {
	if !s.servesBothBuilds() {
		return options
	}
	own, git := s.SSH.Builds()
	lookup := git.LookUpPins(s.Program)
	options = slices.DeleteFunc(options, func(option openssh.Option) bool { return option.Name == lookup.Name })
	if block.Suffix != "" {
		return options
	}
	return append(options, openssh.Option{Name: "Include", Value: includedPath(own, s.windowsPath())}, lookup)
}
