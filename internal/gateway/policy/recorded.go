package policy

import (
	"cmp"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

// RecordedLogins returns the rules that have someone's logins recorded. To let a sign-in grow old sheds none, and
// neither does asking only for a tunnel.
func (p *Policy) RecordedLogins(id Identity) Rules {
	return append(p.RulesFor(id.AsIfRecent()), p.Requestable(id)...).Where(func(r *Rule) bool {
		return r.Login != nil && r.Login.Record
	})
}

// Near keeps the rules that may cover an instance, through whichever role it was seen. ownAccount is the gateway's,
// or empty if that is not known. What is not known counts as a match.
func (rules Rules) Near(instance Target, ownAccount string) Rules {
	mayBeSame := func(a, b string) bool { return a == b || a == "" || b == "" }
	account := cmp.Or(instance.Account, AccountNumber(instance.Scope), ownAccount)
	return rules.Where(func(r *Rule) bool {
		return r.selects(instance.Target) && slices.ContainsFunc(r.Places, func(place Scope) bool {
			return mayBeSame(place.Region, instance.Scope.Region) && mayBeSame(cmp.Or(place.AWSAccount(), ownAccount), account)
		})
	})
}

// HaveSSHOn reports whether any of the rules may have sshd on a port.
func (rules Rules) HaveSSHOn(port int) bool {
	return slices.ContainsFunc(rules, func(r *Rule) bool { return r.IsSSHPort(value.Port(port)) })
}

// Despite keeps the rules whose tunnels to a port are allowed in spite of some recorded logins. A tunnel to sshd
// would be a way around the recording, so its rule must say that it is meant.
func (rules Rules) Despite(recorded Rules, port int) Rules {
	if len(recorded) == 0 || !recorded.HaveSSHOn(port) && !rules.HaveSSHOn(port) {
		return rules
	}
	return rules.Where(func(r *Rule) bool { return r.Unrecorded })
}
