package setup

import (
	"context"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/client/sshuser"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// canKeep is false for text to paste, which has no Match.
func (s *Setup) canKeep() bool { return !s.standsAlone && sshuser.CanKeep(s.SSH, s.sshDir) }

// reuses reports whether a block asks for connections to be kept, and they can be.
func (s *Setup) reuses(block Block) bool { return block.Reuse && s.canKeep() }

// keeps reports whether we name a host's socket, given the user's own settings for it.
// Their own ControlPath is safe for an id.
func (s *Setup) keeps(block Block, host string, own openssh.Settings) bool {
	return s.reuses(block) || s.canKeep() && own.Reuses() && !target.IsID(host)
}

// keptHosts returns the patterns of the names and ids whose sockets we name.
func (s *Setup) keptHosts(ctx context.Context, blocks []Block, named []string, cache *settingsCache) (kept [][]string) {
	isKept := func(host string) bool {
		own, _ := cache.settings(ctx, host)
		return s.keeps(blockFor(blocks, host), host, own)
	}
	blocks = generalLast(blocks)
	for _, block := range blocks {
		patterns, asARule := openssh.NamePatterns(block.Suffix), isKept(block.sampleName())
		for _, other := range without(blocks, "") {
			if block.Suffix == "" {
				patterns = append(patterns, negated(openssh.NamePatterns(other.Suffix))...)
			}
		}
		for _, host := range named {
			switch {
			case target.IsID(host), blockFor(blocks, host).Suffix != block.Suffix, isKept(host) == asARule:
			case asARule:
				patterns = append(patterns, "!"+host)
			default:
				kept = append(kept, []string{host})
			}
		}
		if asARule {
			kept = append(kept, patterns)
		}
		if block.Suffix == "" && s.reuses(block) {
			kept = append(kept, openssh.IDPatterns())
		}
	}
	return kept
}

// nameSockets must come before any ControlPath of ours.
func (s *Setup) nameSockets(file *openssh.ConfigWriter, kept [][]string) {
	for _, patterns := range kept {
		file.Block(s.header(patterns) + " " + sshuser.SocketStep(s.Program, s.sshDir, s.stepFlags()))
	}
	if len(kept) > 0 {
		file.Block(openssh.Match+" all", s.includeUserFiles(sshuser.SocketFilePattern))
	}
}
