package listing

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Client says how ssh is to reach instances. All its text is plain.
type Client struct {
	// Host and Port are the gateway's.
	Host string
	Port int
	// Suffix ends each alias, so that no instance can take the name of another of the user's hosts.
	Suffix string
	// OSUser, if it is set, keeps only the instances that can be reached as that user.
	OSUser string
}

// A host is an instance that ssh can reach, by a login if there is one and otherwise by a jump.
type host struct {
	Instance
	name   string
	osUser string
	// jumpPort is 0 for a login.
	jumpPort int
}

// hosts names each instance NAME[.ID][.ACCOUNT]. No part has a dot, so no name can pass for
// another's id or account. Routes hold ids, so a file that has gone stale reaches no other machine.
func (c Client) hosts(instances []Instance) []host {
	bearers := map[string]int{}
	for _, instance := range instances {
		bearers[join(label(instance.Name), instance.Account)]++
	}
	var hosts []host
	for _, instance := range instances {
		found, ok := c.wayTo(instance)
		if !ok {
			continue
		}
		name := label(instance.Name)
		found.name = join(name, instance.Account)
		isExact := name == strings.ToLower(instance.Name) && name != "" && !takenName.MatchString(name)
		if !isExact || bearers[found.name] > 1 || instance.MayHaveNamesakes {
			found.name = join(name, instance.ID, instance.Account)
		}
		hosts = append(hosts, found)
	}
	return hosts
}

var (
	notInLabel = regexp.MustCompile(`[^a-z0-9_-]+`)
	// takenName matches what means something else to Ansible, and what could be another host's name.
	takenName = regexp.MustCompile(`^(all|ungrouped|localhost|ssm|\d+|(tag|account|platform)_.*|m?i-[0-9a-f]*)$`)
)

func label(name string) string {
	const longest = 63
	name = notInLabel.ReplaceAllString(strings.ToLower(name), "-")
	name = strings.Trim(name[:min(len(name), longest)], "-_")
	if target.IsID(name) {
		return ""
	}
	return name
}

func join(labels ...string) string {
	return strings.Join(slices.DeleteFunc(labels, func(label string) bool { return label == "" }), ".")
}

func (c Client) wayTo(instance Instance) (found host, ok bool) {
	if osUser, ok := c.choose(instance, instance.osUsers()); ok {
		return host{Instance: instance, osUser: osUser}, true
	}
	var pushed []string
	for _, jump := range instance.Jumps {
		pushed = append(pushed, jump.OSUser)
	}
	if osUser, ok := c.choose(instance, pushed); ok {
		jump := instance.Jumps[slices.Index(pushed, osUser)]
		return host{Instance: instance, osUser: osUser, jumpPort: jump.Port}, true
	}
	// Where no key is pushed, the user has one of their own, for whichever OS user they say.
	if i := slices.Index(pushed, ""); i >= 0 {
		return host{Instance: instance, osUser: c.OSUser, jumpPort: instance.Jumps[i].Port}, true
	}
	return host{}, false
}

// choose prefers the user that the instance's tag or system implies, and then any but root.
func (c Client) choose(instance Instance, allowed []string) (osUser string, ok bool) {
	if c.OSUser != "" || len(allowed) == 0 {
		return c.OSUser, slices.Contains(allowed, c.OSUser)
	}
	if usual, err := instance.DefaultUser(); err == nil && slices.Contains(allowed, usual) {
		return usual, true
	}
	i := slices.IndexFunc(allowed, func(osUser string) bool { return osUser != "root" })
	return allowed[max(i, 0)], true
}

// options take a host through the gateway, which a jump knows as via.
func (c Client) options(h host, via string) []openssh.Option {
	if h.jumpPort == 0 {
		return []openssh.Option{
			{Name: "HostName", Value: c.Host},
			{Name: "Port", Value: strconv.Itoa(c.Port)},
			{Name: "User", Value: safetext.QuoteSSH(h.osUser + "+" + h.ID)},
		}
	}
	options := []openssh.Option{{Name: "HostName", Value: h.ID}, {Name: "Port", Value: strconv.Itoa(h.jumpPort)}}
	if h.osUser != "" {
		options = append(options, openssh.Option{Name: "User", Value: safetext.QuoteSSH(h.osUser)})
	}
	// ssh hands a jump's user name to a shell.
	if target.IsPlainUser(h.osUser) {
		via = h.osUser + "@" + via
	}
	return append(options, openssh.Option{Name: "ProxyJump", Value: via})
}

func (c Client) address() string { return net.JoinHostPort(c.Host, strconv.Itoa(c.Port)) }

// SSHConfig has a Host entry for each instance that ssh can reach.
func (c Client) SSHConfig(instances []Instance) string {
	// A jump has an alias too, so that the user's own settings for *.SUFFIX apply to it.
	via := "_jump." + c.Suffix
	var text strings.Builder
	text.WriteString("# Written by the gateway's ssh-config. Run it again when instances change.\n")
	fmt.Fprintf(&text, "\nHost %s\n    HostName %s\n    Port %d\n", via, c.Host, c.Port)
	for _, h := range c.hosts(instances) {
		fmt.Fprintf(&text, "\nHost %s.%s\n", h.name, c.Suffix)
		for _, option := range c.options(h, via) {
			fmt.Fprintf(&text, "    %s %s\n", option.Name, option.Value)
		}
	}
	// Whatever follows this text in a file must not fall under its last entry.
	return text.String() + "\nHost *\n"
}
