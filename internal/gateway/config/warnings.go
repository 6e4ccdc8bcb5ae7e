package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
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
	tunnels := c.indexSubjects(c.AllRules().Where(func(r *policy.Rule) bool { return r.Tunnel != nil }))
	for _, login := range c.AllRules().Where(func(r *policy.Rule) bool { return r.Login != nil }) {
		for _, tunnel := range tunnels.sharing(login) {
			if !tunnelsToSSHOf(tunnel, login) || !login.Targets.MayOverlap(tunnel.Targets) {
				continue
			}
			who := tunnels.ofBoth(login, tunnel)
			format := "rule %s lets %s tunnel to sshd, which may get around the limits on OS users and forwarding in rule %s"
			switch {
			case login.Login.Record && tunnel.Unrecorded:
				continue
			case login.Login.Record:
				format = "rule %s lets %s tunnel to sshd, which is refused where rule %s records them; " +
					"to allow it, give the first `unrecorded: true`"
			}
			warnings = append(warnings, fmt.Sprintf(format, tunnel.Name, who, login.Name))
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
	for _, workload := range c.Workloads {
		for _, group := range workload.Groups {
			hasMembers[group] = true
		}
	}
	var warnings []string
	check := func(owner string, users, groups []string) {
		for _, named := range subjectsOf(users, groups) {
			switch {
			case c.HasOutsideNames():
			case named.isGroup && !hasMembers[named.name]:
				warnings = append(warnings, fmt.Sprintf("%s names %s, which has no members", owner, named))
			case !named.isGroup && !c.IsUser(named.name) && !c.IsWorkload(named.name):
				warnings = append(warnings, fmt.Sprintf("%s names %s, who is not in users", owner, named))
			}
		}
	}
	for _, rule := range c.Rules {
		if rule.Expires.Passed(time.Now()) {
			warnings = append(warnings, fmt.Sprintf("rule %s expired at %s", rule.Name, rule.Expires))
		}
		if len(rule.Users)+len(rule.Groups) == 0 {
			warnings = append(warnings, fmt.Sprintf("rule %s applies to nobody", rule.Name))
		}
		if check("rule "+rule.Name, rule.Users, rule.Groups); rule.Approval != nil {
			check("the approval of rule "+rule.Name, nil, rule.Approval.By)
		}
	}
	inAnyCase := map[string]bool{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(c.Users)), maps.Keys(hasMembers)) {
		inAnyCase[strings.ToLower(name)] = true
	}
	for _, deny := range c.Deny {
		isKnown := func(name string) bool { return inAnyCase[strings.ToLower(name)] }
		check("deny "+deny.Name,
			slices.DeleteFunc(slices.Clone(deny.Users), isKnown), slices.DeleteFunc(slices.Clone(deny.Groups), isKnown))
	}
	return warnings
}

func tunnelsToSSHOf(r *policy.Rule, login *policy.Rule) bool {
	if r.Tunnel == nil {
		return false
	}
	hostIsSSH := func(host value.HostPort) bool { return login.IsSSHPort(value.Port(host.Port)) }
	return slices.ContainsFunc(r.Tunnel.Ports, login.IsSSHPort) || slices.ContainsFunc(r.Tunnel.RemoteHosts, hostIsSSH)
}

// storeWarnings has the one thing that replicas must share and that the store does not hold.
func (c *Config) storeWarnings() []string {
	if !c.Store.InS3() || len(c.HostKey) > 0 {
		return nil
	}
	return []string{"store is set but host_key is not: each replica makes a key of its own in state_dir, " +
		"so users see it change, and no replica believes another's pins, sign-ins or records"}
}

// signInClashes warns of a tunnel's account that can no longer be named as the gateway's user.
func (c *Config) signInClashes() (warnings []string) {
	for _, rule := range c.AllRules() {
		if c.SignsIn() && rule.Tunnel != nil && slices.Contains(rule.Tunnel.PushKeyFor, policy.SignInRoute) {
			const clash = " pushes keys for signin, but with sso a jump through signin@GATEWAY starts a sign-in"
			warnings = append(warnings, "rule "+rule.Name+clash)
		}
	}
	return warnings
}
