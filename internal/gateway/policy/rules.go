package policy

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// Target is an instance, with the scopes from which it was seen.
type Target struct {
	target.Target
	SeenFrom []target.Scope
}

// Rules are some of one user's rules.
type Rules []*Rule

// RulesFor returns the rules that apply to someone, each narrowed by their approval and by their denies. It reads the
// clock, so that no caller gets an expired rule.
func (p *Policy) RulesFor(id Identity) (rules Rules) {
	now, groups, denies, approvals := p.Now(), p.GroupsOf(id), p.DeniesFor(id), id.approvals()
	for i := range p.Rules {
		switch rule := &p.Rules[i]; {
		case rule.Expires.Passed(now), !rule.Names(id.User, groups), !rule.IsRecent(id):
		case rule.Approval == nil, id.asIfApproved:
			rules = append(rules, rule)
		default:
			for _, approval := range approvals {
				if approval.Rule != rule.Name {
					continue
				}
				if approved := rule.approvedBy(approval, id, now); approved != nil {
					rules = append(rules, approved)
				}
			}
		}
	}
	if denies != nil {
		for i, rule := range rules {
			rules[i] = new(*rule)
			rules[i].denies = denies
		}
	}
	return rules
}

// Names reports whether the rule is for a user with some groups.
func (r *Rule) Names(user string, groups []string) bool {
	return slices.Contains(r.Users, user) || overlap(r.Groups, groups)
}

// IsRecent reports whether an identity was proved as soon after a sign-in as the rule demands.
func (r *Rule) IsRecent(id Identity) bool {
	return r.SignedInWithin == 0 || id.asIfRecent ||
		id.SignIn != nil && id.At.Sub(id.SignIn.Since) <= time.Duration(r.SignedInWithin)
}

func (r *Rule) selects(instance target.Target) bool {
	return r.Targets.Cover(instance) &&
		!slices.ContainsFunc(r.alsoTargets, func(also Targets) bool { return !also.Cover(instance) })
}

// AllRules returns every rule, whomever it is for.
func (p *Policy) AllRules() Rules {
	var rules Rules
	for i := range p.Rules {
		rules = append(rules, &p.Rules[i])
	}
	return rules
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(item string) bool { return slices.Contains(b, item) })
}

// Where returns the rules for which keep is true.
func (rules Rules) Where(keep func(*Rule) bool) Rules {
	return slices.DeleteFunc(slices.Clone(rules), func(r *Rule) bool { return !keep(r) })
}

// LoginRules let the user log in to some instance as an OS user, or as any if that is empty.
func (p *Policy) LoginRules(id Identity, osUser string) Rules {
	return p.RulesFor(id).Where(func(r *Rule) bool {
		return r.Login != nil && (osUser == "" || slices.Contains(r.Login.As, osUser))
	})
}

// tunnelRules are sorted by name. The first that allows a tunnel gives its role and its transport, and that must
// not depend on the order in the file.
func (p *Policy) tunnelRules(id Identity) Rules {
	rules := p.RulesFor(id).Where(func(r *Rule) bool { return r.Tunnel != nil && id.Permits("port-forwarding") })
	slices.SortFunc(rules, func(a, b *Rule) int { return strings.Compare(a.Name, b.Name) })
	return rules
}

// PortRules let the user tunnel to a port of some instance.
func (p *Policy) PortRules(id Identity, port int) Rules {
	return p.tunnelRules(id).Where(func(r *Rule) bool { return slices.Contains(r.Tunnel.Ports, value.Port(port)) })
}

// TunnelRules allow a tunnel to a port of one instance. ownAccount is as for [Rules.Near].
func (p *Policy) TunnelRules(id Identity, instance Target, port int, ownAccount string) Rules {
	return p.PortRules(id, port).For(instance).Despite(p.RecordedLogins(id).Near(instance, ownAccount), port)
}

// RemoteHostRules let the user tunnel to a host behind some instance.
func (p *Policy) RemoteHostRules(id Identity, host string, port int) Rules {
	return p.tunnelRules(id).Where(func(r *Rule) bool {
		return slices.Contains(r.Tunnel.RemoteHosts, value.HostPort{Host: strings.ToLower(host), Port: port})
	})
}

// Scopes returns each scope of the rules once.
func (rules Rules) Scopes() (scopes []target.Scope) {
	seen := map[Scope]bool{}
	for _, rule := range rules {
		for _, scope := range rule.Places {
			if !seen[scope] {
				seen[scope] = true
				scopes = append(scopes, scope.AWSScope())
			}
		}
	}
	return scopes
}

// For keeps the rules that cover an instance.
func (rules Rules) For(instance Target) Rules {
	return rules.Where(func(r *Rule) bool {
		_, inScope := r.ScopeFor(instance)
		return inScope && r.selects(instance.Target) && r.denies.Covering(instance.Target) == nil
	})
}

// WithSSHPort keeps the rules whose SSH server is on a port.
func (rules Rules) WithSSHPort(port int) Rules {
	return rules.Where(func(r *Rule) bool { return r.SSHPort == value.Port(port) })
}

// InBrowser keeps the rules that allow a login from the console's terminal.
func (rules Rules) InBrowser() Rules {
	return rules.Where(func(r *Rule) bool { return r.Login != nil && r.Login.Browser })
}

// ForLogin picks the rule that gives a login its port and scope. Rules have no order, so
// where they disagree, the choice must not depend on their places in the file.
func (rules Rules) ForLogin() *Rule {
	return slices.MinFunc(rules, func(a, b *Rule) int {
		return cmp.Or(cmp.Compare(a.SSHPort, b.SSHPort), cmp.Compare(a.Name, b.Name))
	})
}

// Names returns the rules' names.
func (rules Rules) Names() (names []string) {
	for _, rule := range rules {
		names = append(names, rule.Name)
	}
	return slices.Compact(names) // Each approval has its own copy of a rule.
}

// Requests returns those whose approvals have granted the rules.
func (rules Rules) Requests() (requests []string) {
	for _, rule := range rules {
		if rule.Request != "" {
			requests = append(requests, rule.Request)
		}
	}
	return requests
}

// OSUsers returns, in order, the OS users that the rules allow a login as.
func (rules Rules) OSUsers() []string {
	var osUsers []string
	for _, rule := range rules {
		if rule.Login != nil {
			osUsers = append(osUsers, rule.Login.As...)
		}
	}
	slices.Sort(osUsers)
	return slices.Compact(osUsers)
}

// DemandRecording reports whether a login under the rules is recorded.
func (rules Rules) DemandRecording() bool {
	return slices.ContainsFunc(rules, func(r *Rule) bool { return r.Login != nil && r.Login.Record })
}

// Terms are what login rules add up to for one identity.
type Terms struct {
	Record, RecordInput bool
	Forwards
}

// Terms adds login rules up, within the limits of any certificate.
func (rules Rules) Terms(id Identity) (terms Terms) {
	for _, rule := range rules {
		login := rule.Login
		terms.Record = terms.Record || login.Record
		terms.RecordInput = terms.RecordInput || login.RecordInput
		terms.Agent = terms.Agent || login.Agent && id.Permits("agent-forwarding")
		terms.X11 = terms.X11 || login.X11 && id.Permits("X11-forwarding")
		terms.Local = terms.Local || login.Local && id.Permits("port-forwarding")
		terms.Remote = terms.Remote || login.Remote && id.Permits("port-forwarding")
	}
	return terms
}

// Include reports whether f has every kind of forwarding that wanted has.
func (f Forwards) Include(wanted Forwards) bool {
	lacksOne := wanted.Agent && !f.Agent ||
		wanted.X11 && !f.X11 ||
		wanted.Local && !f.Local ||
		wanted.Remote && !f.Remote
	return !lacksOne
}

// IsSSHPort reports whether sshd may be on a port. That includes 22, whatever the rule says.
func (r *Rule) IsSSHPort(port value.Port) bool { return port == target.SSHPort || port == r.SSHPort }

// PushFor returns the OS user for whom a tunnel to port pushes the client's key, and the
// rule that allows it. It prefers the one that the client named. The OS user is empty if
// nothing is pushed.
func (rules Rules) PushFor(port int, named string) (string, *Rule, error) {
	allowing := map[string]*Rule{}
	for _, rule := range rules.Where(func(r *Rule) bool { return r.IsSSHPort(value.Port(port)) }) {
		for _, osUser := range rule.Tunnel.PushKeyFor {
			allowing[osUser] = cmp.Or(allowing[osUser], rule)
		}
	}
	osUsers := slices.Sorted(maps.Keys(allowing))
	switch {
	case len(osUsers) == 0:
		return "", rules[0], nil
	case allowing[named] != nil:
		return named, allowing[named], nil
	case len(osUsers) == 1:
		return osUsers[0], allowing[osUsers[0]], nil
	}
	return "", nil, errors.New("name the OS user as the gateway's user, as ProxyJump %r@GATEWAY does; it may be " +
		strings.Join(osUsers, " or "))
}

// TransportTo returns the way to a port. Only SSH takes the rule's own.
func (r *Rule) TransportTo(port int) transport.Kind {
	if !r.IsSSHPort(value.Port(port)) {
		return transport.SSM
	}
	return cmp.Or(r.Transport, transport.SSM)
}

// Records reports whether any rule demands a recording.
func (p *Policy) Records() bool {
	return slices.ContainsFunc(p.Rules, func(rule Rule) bool { return rule.Login != nil && rule.Login.Record })
}

// InstanceRules let the user reach some instance itself, and not only a host behind one.
func (p *Policy) InstanceRules(id Identity) Rules {
	return p.RulesFor(id).Where(func(r *Rule) bool { return r.Login != nil || len(Rules{r}.Ports(id)) > 0 })
}

// LoginsAs keeps the rules that allow a login as an OS user.
func (rules Rules) LoginsAs(osUser string) Rules {
	return rules.Where(func(r *Rule) bool { return r.Login != nil && slices.Contains(r.Login.As, osUser) })
}

// Ports returns, in order, the ports that the rules allow a tunnel to.
func (rules Rules) Ports(id Identity) []int {
	var ports []int
	for _, rule := range rules {
		if rule.Tunnel == nil || !id.Permits("port-forwarding") {
			continue
		}
		for _, port := range rule.Tunnel.Ports {
			ports = append(ports, int(port))
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// PushedAt reports whether a tunnel to a port leads to sshd, and for whom it may push a key.
func (rules Rules) PushedAt(port int) (osUsers []string, isSSH bool) {
	for _, rule := range rules {
		if rule.Tunnel != nil && slices.Contains(rule.Tunnel.Ports, value.Port(port)) && rule.IsSSHPort(value.Port(port)) {
			isSSH = true
			osUsers = append(osUsers, rule.Tunnel.PushKeyFor...)
		}
	}
	slices.Sort(osUsers)
	return slices.Compact(osUsers), isSSH
}

// NamesPerson reports whether an SSH user name is the user's own name, or an OS user in their rules.
// ssh sends such a name when none was meant, so it never stands for an instance.
func (p *Policy) NamesPerson(id Identity, name string) bool {
	mailbox, _, _ := strings.Cut(id.User, "@")
	names := []string{"", "root", id.User, mailbox}
	rules := p.RulesFor(id.AsIfApproved())
	for _, rule := range rules {
		if rule.Tunnel != nil {
			names = append(names, rule.Tunnel.PushKeyFor...)
		}
	}
	return slices.ContainsFunc(append(names, rules.OSUsers()...), func(own string) bool {
		return strings.EqualFold(own, name)
	})
}
