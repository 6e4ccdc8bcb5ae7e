package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Warnings lists what is valid but probably not meant.
func (c *Config) Warnings() (warnings []string) {
	warn := func(format string, values ...any) { warnings = append(warnings, fmt.Sprintf(format, values...)) }
	groups := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		for _, group := range c.Users[name].Groups {
			groups[group] = true
		}
		rules := c.rulesFor(name)
		for _, login := range rules {
			for _, tunnel := range rules {
				if login.Login != nil && tunnel.tunnelsToSSH(login.SSHPort) && login.Targets.mayOverlap(tunnel.Targets) {
					warn("rule %s lets %s tunnel to sshd, which may get around %s in rule %s", tunnel.Name, name, login.Login.restriction(), login.Name)
				}
			}
		}
	}
	for _, rule := range c.Rules {
		for _, user := range rule.Users {
			if _, known := c.Users[user]; !known {
				warn("rule %s names %s, who is not in users", rule.Name, user)
			}
		}
		for _, group := range rule.Groups {
			if !groups[group] {
				warn("rule %s names the group %s, which has no members", rule.Name, group)
			}
		}
	}
	return warnings
}

func (l *Login) restriction() string {
	if l.Record {
		return "the recording"
	}
	return "the limits on accounts and forwarding"
}

func (r *Rule) tunnelsToSSH(sshPort Port) bool {
	isSSH := func(port Port) bool { return port == 22 || port == sshPort }
	return r.Tunnel != nil && (slices.ContainsFunc(r.Tunnel.Ports, isSSH) ||
		slices.ContainsFunc(r.Tunnel.RemoteHosts, func(h HostPort) bool { return isSSH(Port(h.Port)) }))
}

// mayOverlap is false only where no instance could satisfy both.
func (t Targets) mayOverlap(other Targets) bool {
	if t.IDs != nil && other.IDs != nil && !slices.ContainsFunc(t.IDs, func(id string) bool { return slices.Contains(other.IDs, id) }) {
		return false
	}
	for key, a := range t.Tags {
		b, both := other.Tags[key]
		if both && (!strings.Contains(a, "*") && !matches(b, a) || !strings.Contains(b, "*") && !matches(a, b)) {
			return false
		}
	}
	return true
}
