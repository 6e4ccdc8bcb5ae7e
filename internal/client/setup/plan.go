package setup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A plan is all the files as they should be, and what the user should know about them.
type plan struct {
	blocks []Block
	found  survey

	original        userConfig
	config          userConfig
	routes, aliases string
	windows         string

	defaults openssh.Settings // what ssh does with no configuration
	notes    []string
	// movedName is set if a name would leave the account or region that the user's own ProxyCommand gave it.
	movedName error
}

// plan works out the files for a set of blocks, and has ssh check them. It writes nothing.
func (s *Setup) plan(ctx context.Context, blocks []Block) (*plan, error) {
	if err := s.checkShell(blocks); err != nil {
		return nil, err
	}
	original, err := s.readConfig()
	if err != nil {
		return nil, err
	}
	p := &plan{blocks: blocks, original: original, config: original.withHead(s.head).withTail(s.tail)}
	if p.defaults, err = s.SSH.Settings(ctx, openssh.NoConfig, otherHost); err != nil {
		return nil, err
	}

	// With our Host lines but not our files, since those lines may end a block of the user's.
	before, err := s.newTrial(p.config, "", "")
	if err != nil {
		return nil, err
	}
	defer before.close()
	if p.found, err = s.survey(ctx, p.config, blocks, before); err != nil {
		return nil, err
	}
	if p.routes, err = s.renderRoutes(blocks, p.found); err != nil {
		return nil, err
	}
	if p.aliases, err = s.renderAliases(blocks, p.found); err != nil {
		return nil, err
	}
	p.windows = s.renderWindows()
	return p, s.verify(ctx, p, before)
}

// checkShell refuses the words that the user's shell would misread, since ssh hands it each of our commands.
func (s *Setup) checkShell(blocks []Block) error {
	if filepath.Base(os.Getenv("SHELL")) != "nu" {
		return nil
	}
	words := []string{s.Program, s.config}
	// Inside Match, a few more characters need quotes of that kind.
	unfit := slices.IndexFunc(words, func(word string) bool { return strings.ContainsAny(word, `"#`) })
	for _, block := range blocks {
		words = append(words, block.Route.Flags...)
	}
	if unfit = max(unfit, slices.IndexFunc(words, openssh.NushellCannotRead)); unfit < 0 {
		return nil
	}
	return &hint.Error{
		Problem: fmt.Sprintf("ssh runs its commands with $SHELL, and Nushell would misread %q", words[unfit]),
		Hint:    "Leave out its quotes, backslashes and #, or set SHELL to /bin/sh for ssh and for setup.",
	}
}

// maxHostsChecked keeps setup quick for someone with a block for each of a thousand instances.
const maxHostsChecked = 50

func (p *plan) hostsToCheck() []string {
	hosts := []string{sampleID, sampleNodeID}
	for _, block := range p.blocks {
		hosts = append(hosts, block.sampleName())
	}
	hosts = append(hosts, p.found.namedHosts...)
	return hosts[:min(len(hosts), maxHostsChecked)]
}

// describe names the hosts that a sample stands for.
func (p *plan) describe(host string) string {
	switch {
	case slices.Contains(p.found.namedHosts, host):
		return host
	case host == sampleID:
		return "instance ids"
	case host == sampleNodeID:
		return "mi- ids"
	case blockFor(p.blocks, host).FromProfile:
		return "the suffix of each profile"
	}
	return "*" + strings.TrimPrefix(host, "name")
}

// compare notes which of the user's own settings for a host the plan overrides. It
// quotes no command, which could hold a secret.
func (p *plan) compare(host string, earlier, now openssh.Settings) {
	var shadowed []string
	for _, name := range []string{
		"ProxyCommand", "ProxyJump", "KnownHostsCommand", "IdentitiesOnly", "AddKeysToAgent",
		"ProxyUseFdpass", "CanonicalizeHostname", "VerifyHostKeyDNS", "PubkeyAuthentication",
		"ControlPath", "ControlPersist", "ServerAliveInterval", "ServerAliveCountMax",
	} {
		key := strings.ToLower(name)
		if key == "serveraliveinterval" && earlier.BatchMode() {
			continue // Debian's ssh sets it for BatchMode.
		}
		if theirs := earlier.Get(key); theirs != p.defaults.Get(key) && theirs != now.Get(key) {
			shadowed = append(shadowed, name)
		}
	}
	if len(shadowed) > 0 {
		p.note("For %s, this overrides your own %s.", p.describe(host), strings.Join(shadowed, ", "))
	}
	if user := now.Get("user"); host == sampleID && user != p.defaults.Get("user") && user == p.found.other.Get("user") {
		p.note("Your User %s is for every host, so instances get it too. Write USER@, "+
			"or change your own `Host *` to `Host * !i-* !mi-* !*.ssm`, with a ! for each alias too.", user)
	}
	if host == sampleID && now.Get("hostname") != host {
		p.note("Your HostName applies to instance ids, so ssh cannot reach one until you change your own `Host *` to " +
			"`Host * !i-* !mi-* !*.ssm`.")
	}
	if way := proxyOf(earlier); way != "" && way == proxyOf(now) {
		p.note("For %s, your own proxy comes first and stays in use.", p.describe(host))
	} else if way != "" {
		p.comparePlace(host, way)
	}
}

var placeInCommand = map[string]*regexp.Regexp{
	"profile": regexp.MustCompile(`(?:--profile[= ]+|_PROFILE=)['"]?([\w.@+-]+)`),
	"region":  regexp.MustCompile(`(?:--regions?[= ]+|_REGIONS?=)['"]?([\w,-]+)`),
}

// comparePlace finds where our route would lead a name to another account or region than the proxy that it replaces.
func (p *plan) comparePlace(host, proxy string) {
	block := blockFor(p.blocks, host)
	moves := func(how, flag string) {
		p.movedName = &hint.Error{
			Problem: fmt.Sprintf("your own ProxyCommand for %s %s, and ours would not", p.describe(host), how),
			Hint:    fmt.Sprintf("Give setup --%s, or take that ProxyCommand out.", flag),
		}
	}
	command, isOurs := openssh.ParseProxyCommand(proxy, openssh.Tokens{})
	isOpaque := proxy != proxyOf(p.found.other) && (!isOurs || command.IsWrapped())
	if isOpaque && block.Flag("profile") == "" && !target.IsID(host) {
		moves("runs another program, which may choose the account", "profile")
	}
	for _, flag := range []string{"region", "profile"} {
		match := placeInCommand[flag].FindStringSubmatch(proxy)
		switch ours := cmp.Or(block.Flag(flag), block.Flag(flag+"s")); {
		case match == nil || ours == match[1]:
		case ours == "" && !target.IsID(host):
			moves(fmt.Sprintf("uses the AWS %s %s", flag, match[1]), flag+"="+match[1])
		default:
			p.note("That ProxyCommand used the AWS %s %s. To keep it, run `ssm-proxy setup --%[1]s=%[2]s`.", flag, match[1])
		}
	}
}

func (p *plan) note(format string, values ...any) {
	if note := fmt.Sprintf(format, values...); !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
}
