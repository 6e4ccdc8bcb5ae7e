package policy

import (
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

// A Way is one thing that a rule lets someone do at an instance: a login as OSUser, a tunnel to Port, or one to
// Port of a Host behind it.
type Way struct {
	Rule   *Rule
	OSUser string
	Host   string
	Port   int
}

// Ways are some of one person's.
type Ways []Way

// Ways returns all that someone may do at an instance, and all that an approval or a new sign-in would let them.
// ownAccount is as for [Rules.Near].
func (p *Policy) Ways(id Identity, instance Target, ownAccount string) Ways {
	hoped := p.waysOf(id.AsIfApproved(), instance, ownAccount).Where(func(w Way) bool { return w.Rule.NeedsApproval() })
	return append(p.waysOf(id.AsIfRecent(), instance, ownAccount), hoped...)
}

// waysOf asks what a connection asks.
func (p *Policy) waysOf(id Identity, instance Target, ownAccount string) (ways Ways) {
	for _, rule := range p.LoginRules(id, "").For(instance) {
		for _, osUser := range rule.Login.As {
			ways = append(ways, Way{Rule: rule, OSUser: osUser})
		}
	}
	tunnels := p.tunnelRules(id).For(instance)
	for _, port := range tunnels.Ports(id) {
		for _, rule := range p.TunnelRules(id, instance, port, ownAccount) {
			ways = append(ways, Way{Rule: rule, Port: port})
		}
	}
	for _, rule := range tunnels {
		for _, host := range rule.Tunnel.RemoteHosts {
			if len(Rules{rule}.Despite(p.RecordedLogins(id), host.Port)) > 0 {
				ways = append(ways, Way{Rule: rule, Host: host.Host, Port: host.Port})
			}
		}
	}
	return ways
}

// Where returns the ways for which keep is true.
func (ways Ways) Where(keep func(Way) bool) Ways {
	return slices.DeleteFunc(slices.Clone(ways), func(w Way) bool { return !keep(w) })
}

// To keeps the logins as an OS user and the tunnels to a port. With neither, it keeps all that end at the instance.
func (ways Ways) To(osUser string, port int) Ways {
	return ways.Where(func(w Way) bool {
		return w.Host == "" && (osUser == "" && port == 0 || w.OSUser == osUser && w.Port == port)
	})
}

// A Decision is what some ways add up to.
type Decision string

// The decisions.
const (
	Allowed    Decision = "allow"
	ByApproval Decision = "approval"
	Denied     Decision = "deny"
)

// Decision takes a sign-in for recent.
func (ways Ways) Decision() Decision {
	switch {
	case slices.ContainsFunc(ways, func(w Way) bool { return !w.Rule.NeedsApproval() }):
		return Allowed
	case len(ways) > 0:
		return ByApproval
	}
	return Denied
}

// A Test is a decision that the policy must give, for a person and an instance that need not exist.
type Test struct {
	// User and Groups are who asks.
	User   string   `yaml:"user"`
	Groups []string `yaml:"groups"`

	// ID, Tags, Account and Region are the instance, which needs an id or tags.
	ID      string            `yaml:"id"`
	Tags    map[string]string `yaml:"tags"`
	Account string            `yaml:"account"`
	Region  string            `yaml:"region"`

	// As and Port narrow the test to a login or a tunnel.
	As   string     `yaml:"as"`
	Port value.Port `yaml:"port"`
	// Expect is `allow`, `approval` or `deny`. Required.
	Expect Decision `yaml:"expect"`
}
