package setup

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A survey is what the user's own configuration has that affects ours.
type survey struct {
	// other are the settings of a host that no block names.
	other openssh.Settings

	ignoredOptions []string // from IgnoreUnknown
	namedHosts     []string // hosts of ours that have a block to themselves

	// aliases get the options that the end of the file is too late for.
	aliases []family
	// ownProxy are aliases with a proxy of their own, which we leave alone.
	ownProxy []string
	// kept are the patterns of the hosts whose connections are kept, at sockets that we name.
	kept [][]string
}

const systemConfig = "Include /etc/ssh/ssh_config /etc/ssh/ssh_config.d/*.conf\n"

// plainPattern is a Host pattern that can be repeated in our files as it is.
var plainPattern = regexp.MustCompile(`^!?[\w*?][\w*?.@:+/-]*$`)

func (s *Setup) survey(ctx context.Context, config userConfig, blocks []Block, before trial) (found survey, err error) {
	own := config.redirected(s.head, "").redirected(s.tail, "").text()
	directives, err := openssh.Directives(own + "\n" + systemConfig)
	if err != nil {
		return found, err
	}
	if found.other, err = before.settings(ctx, otherHost); err != nil {
		fix := "Correct that, and run setup again."
		if config.mark != "" {
			fix = "The file starts with a byte-order mark. Save it as UTF-8 without one, and run setup again."
		}
		return found, &hint.Error{Problem: fmt.Sprintf("nothing was set up: even without ssm-proxy, %v", err), Hint: fix}
	}

	for _, directive := range directives {
		if directive.Name == "ignoreunknown" {
			found.ignoredOptions = append(found.ignoredOptions, directive.Words...)
		}
	}

	if directives, err = openssh.Directives(own); err != nil {
		return found, err
	}
	allNames, candidates := hostLines(directives)
	cache := newSettingsCache(before, blocks, directives, found.other)
	for _, name := range allNames {
		if openssh.IsOurs(name) {
			found.namedHosts = append(found.namedHosts, name)
		}
	}
	found.kept = s.keptHosts(ctx, blocks, found.namedHosts, cache)
	// These can be thousands, and are known to have their own proxy, so ssh is not asked about each.
	isEntry := func(patterns []string) bool { return strings.HasSuffix(patterns[0], openssh.EntryEnding) }
	if slices.ContainsFunc(candidates, isEntry) {
		found.ownProxy = append(found.ownProxy, "*"+openssh.EntryEnding)
	}
	for _, patterns := range slices.DeleteFunc(candidates, isEntry) {
		settings, err := cache.settings(ctx, sampleOf(patterns[0]))
		if err != nil || !openssh.IsOurs(settings.Get("hostname")) {
			continue
		}
		elsewhere, proxied := exceptions(ctx, patterns[0], allNames, cache, found)
		patterns = append(patterns, negated(elsewhere)...)
		if found.hasOwnProxy(settings) {
			found.ownProxy = append(found.ownProxy, patterns...)
			continue
		}
		found.ownProxy = append(found.ownProxy, proxied...)
		patterns = append(patterns, negated(proxied)...)
		if options := s.preempted(settings, found.other, blocks); len(options) > 0 {
			found.aliases = append(found.aliases, family{patterns, options})
		}
		if host := settings.Get("hostname"); s.keeps(blockFor(blocks, host), host, settings) {
			found.kept = append(found.kept, patterns)
		}
	}
	return found, nil
}

// hostLines returns every name on a Host line, and the patterns that may be aliases of
// instances, each followed by the negations on its line.
func hostLines(directives []openssh.Directive) (allNames []string, candidates [][]string) {
	var patterns, negations []string
	seen := map[string]bool{}
	for _, directive := range directives {
		if directive.StartsBlock() {
			patterns, negations = nil, nil
		}
		for _, word := range directive.Words {
			switch {
			case directive.Name == "hostname":
				for _, pattern := range patterns {
					leadsTo := strings.ToLower(strings.ReplaceAll(word, "%h", sampleOf(pattern)))
					if openssh.IsOurs(leadsTo) && !openssh.IsOurs(sampleOf(pattern)) {
						candidates = append(candidates, append([]string{pattern}, negations...))
					}
				}
			case directive.Name != "host" || !plainPattern.MatchString(word):
			case word[0] == '!':
				negations = append(negations, word)
			default:
				patterns = append(patterns, word)
				if sampleOf(word) == word && !seen[word] {
					seen[word] = true
					allNames = append(allNames, word)
				}
			}
		}
	}
	return allNames, candidates
}

// sampleOf returns a name that a pattern matches.
func sampleOf(pattern string) string { return wildcardsAsX.Replace(pattern) }

var wildcardsAsX = strings.NewReplacer("*", "x", "?", "x")

// exceptions returns the names that a wildcard alias covers, but that lead elsewhere or have their own proxy.
func exceptions(
	ctx context.Context, pattern string, allNames []string, cache *settingsCache, found survey,
) (elsewhere, proxied []string) {
	if sampleOf(pattern) == pattern {
		return nil, nil
	}
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	covers := regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(pattern)) + "$")
	for _, name := range allNames {
		if name == pattern || !covers.MatchString(name) {
			continue
		}
		if settings, err := cache.settings(ctx, name); err == nil && !openssh.IsOurs(settings.Get("hostname")) {
			elsewhere = append(elsewhere, name)
		} else if found.hasOwnProxy(settings) {
			proxied = append(proxied, name)
		}
	}
	return elsewhere, proxied
}

func negated(names []string) (patterns []string) {
	for _, name := range names {
		patterns = append(patterns, "!"+name)
	}
	return patterns
}

func (s survey) hasOwnProxy(settings openssh.Settings) bool {
	return proxyOf(settings) != "" && proxyOf(settings) != proxyOf(s.other)
}

// proxyOf returns the proxy that a host is reached through, if any.
func proxyOf(settings openssh.Settings) string {
	return settings.Get("proxycommand") + settings.Get("proxyjump")
}

// preempted returns those of our options that an alias cannot do without, and that the
// user's settings for it would defeat. It returns no more, because they stay in force if
// the alias is later pointed elsewhere.
func (s *Setup) preempted(settings, otherHosts openssh.Settings, blocks []Block) (needed []openssh.Option) {
	host := settings.Get("hostname")
	block := blockFor(blocks, host)
	crowded := settings.CrowdsOutAKey()
	hostKeys := settings.Get("knownhostscommand")
	for _, option := range s.routeOptions(block, true) {
		switch {
		case option.Name == "ProxyCommand" && proxyOf(settings) != "",
			option.Name == "KnownHostsCommand" && hostKeys != "" && hostKeys == otherHosts.Get("knownhostscommand"),
			option.Name == "AddKeysToAgent" && settings.AddsKeysToAgent(),
			option.Name == "VerifyHostKeyDNS" && settings.AsksDNS(),
			settings.Defeats(option):
			needed = append(needed, option)
		case option.Name == "IdentityFile" && crowded:
			needed = append(needed, option)
			crowded = false // The first is ours.
		}
	}
	if settings.Reuses() && (!target.IsID(host) || s.reuses(block)) {
		needed = append(needed, openssh.NoReuse)
	}
	return needed
}
