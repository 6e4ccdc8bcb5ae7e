package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxWarnings of each kind keep a large file from flooding the log at every reload.
const maxWarnings = 100

// Warnings lists what is valid but probably not meant.
func (c *Config) Warnings() []string {
	return slices.Concat(c.storeWarnings(), abridge(c.undercutLogins()), abridge(c.unknownSubjects()), c.signInClashes())
}

func abridge(warnings []string) []string {
	if len(warnings) <= maxWarnings {
		return warnings
	}
	return append(warnings[:maxWarnings], "more warnings of that kind are left out")
}

// undercutLogins warns once of each tunnel rule that may take somebody around a login rule.
func (c *Config) undercutLogins() []string {
	var warnings []string
	tunnels := c.indexSubjects(c.AllRules().where(func(r *Rule) bool { return r.Tunnel != nil }))
	for _, login := range c.AllRules().where(func(r *Rule) bool { return r.Login != nil }) {
		for _, tunnel := range tunnels.sharing(login) {
			if !tunnel.tunnelsToSSHOf(login) || !login.Targets.mayOverlap(tunnel.Targets) {
				continue
			}
			who := tunnels.ofBoth(login, tunnel)
			const format = "rule %s lets %s tunnel to sshd, which may get around %s in rule %s"
			warnings = append(warnings, fmt.Sprintf(format, tunnel.Name, who, login.Login.restriction(), login.Name))
			if len(warnings) > maxWarnings {
				return warnings
			}
		}
	}
	return warnings
}

// unknownSubjects warns of each user or group that a rule names in vain.
func (c *Config) unknownSubjects() []string {
	hasMembers := map[string]bool{}
	for _, user := range c.Users {
		for _, group := range user.Groups {
			hasMembers[group] = true
		}
	}
	var warnings []string
	for _, rule := range c.Rules {
		if rule.Expires.passed(time.Now()) {
			warnings = append(warnings, fmt.Sprintf("rule %s expired at %s", rule.Name, rule.Expires))
		}
		if len(rule.Users)+len(rule.Groups) == 0 {
			warnings = append(warnings, fmt.Sprintf("rule %s applies to nobody", rule.Name))
		}
		if c.hasOutsideNames() {
			continue
		}
		for _, user := range rule.Users {
			if !c.isUser(user) {
				warnings = append(warnings, fmt.Sprintf("rule %s names %s, who is not in users", rule.Name, user))
			}
		}
		for _, group := range rule.Groups {
			if !hasMembers[group] {
				warnings = append(warnings, fmt.Sprintf("rule %s names the group %s, which has no members", rule.Name, group))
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

func (r *Rule) tunnelsToSSHOf(login *Rule) bool {
	if r.Tunnel == nil {
		return false
	}
	hostIsSSH := func(host HostPort) bool { return login.isSSHPort(Port(host.Port)) }
	return slices.ContainsFunc(r.Tunnel.Ports, login.isSSHPort) || slices.ContainsFunc(r.Tunnel.RemoteHosts, hostIsSSH)
}

// mayOverlap is false only where no instance could satisfy both.
func (t Targets) mayOverlap(other Targets) bool {
	if t.IDs != nil && other.IDs != nil && !overlap(t.IDs, other.IDs) {
		return false
	}
	for key, ours := range t.Tags {
		theirs, inBoth := other.Tags[key]
		if inBoth && (excludes(ours, theirs) || excludes(theirs, ours)) {
			return false
		}
	}
	return true
}

// excludes reports whether other stands for a single value, and pattern does not match it.
func excludes(pattern, other string) bool {
	return !strings.Contains(other, "*") && !matches(pattern, other)
}
