package policy

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Target is an instance, with the scopes from which it was seen.
type Target struct {
	target.Target
	SeenFrom []target.Scope
}

// Rules are some of one user's rules.
type Rules []*Rule

// rulesFor reads the clock, so that no caller can be given a rule that has expired.
func (c *Config) rulesFor(id Identity) Rules {
	now := time.Now()
	groups := c.GroupsOf(id)
	var rules Rules
	for i := range c.Rules {
		rule := &c.Rules[i]
		if rule.Expires.passed(now) {
			continue
		}
		if slices.Contains(rule.Users, id.User) || overlap(rule.Groups, groups) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// AllRules returns every rule, whomever it is for.
func (c *Config) AllRules() Rules {
	var rules Rules
	for i := range c.Rules {
		rules = append(rules, &c.Rules[i])
	}
	return rules
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(item string) bool { return slices.Contains(b, item) })
}

func (rules Rules) where(keep func(*Rule) bool) Rules {
	return slices.DeleteFunc(slices.Clone(rules), func(r *Rule) bool { return !keep(r) })
}

// LoginRules let the user log in to some instance as an OS user, or as any if that is empty.
func (c *Config) LoginRules(id Identity, osUser string) Rules {
	return c.rulesFor(id).where(func(r *Rule) bool {
		return r.Login != nil && (osUser == "" || slices.Contains(r.Login.As, osUser))
	})
}

func (c *Config) tunnelRules(id Identity) Rules {
	return c.rulesFor(id).where(func(r *Rule) bool { return r.Tunnel != nil && id.Permits("port-forwarding") })
}

// PortRules let the user tunnel to a port of some instance.
func (c *Config) PortRules(id Identity, port int) Rules {
	return c.tunnelRules(id).where(func(r *Rule) bool { return slices.Contains(r.Tunnel.Ports, Port(port)) })
}

// RemoteHostRules let the user tunnel to a host behind some instance.
func (c *Config) RemoteHostRules(id Identity, host string, port int) Rules {
	return c.tunnelRules(id).where(func(r *Rule) bool {
		return slices.Contains(r.Tunnel.RemoteHosts, HostPort{Host: strings.ToLower(host), Port: port})
	})
}

// Scopes returns each scope of the rules once.
func (rules Rules) Scopes() (scopes []target.Scope) {
	seen := map[Scope]bool{}
	for _, rule := range rules {
		for _, scope := range rule.scopes {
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
	return rules.where(func(r *Rule) bool {
		_, inScope := r.ScopeFor(instance)
		return inScope && r.Targets.cover(instance.Target)
	})
}

// WithSSHPort keeps the rules whose SSH server is on a port.
func (rules Rules) WithSSHPort(port int) Rules {
	return rules.where(func(r *Rule) bool { return r.SSHPort == Port(port) })
}

// Names returns the rules' names.
func (rules Rules) Names() (names []string) {
	for _, rule := range rules {
		names = append(names, rule.Name)
	}
	return names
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

// MayCover is false only where the rules could cover no instance that a name matches.
func (rules Rules) MayCover(name string) bool {
	return slices.ContainsFunc(rules, func(r *Rule) bool { return r.Targets.mayCover(name) })
}

// notOnlyANameTag matches what could also be a tag, a group, an address or a private DNS name.
var notOnlyANameTag = regexp.MustCompile(`(?i)[=:]|^[\d.]+$|^ip-|\.internal$`)

func (t Targets) mayCover(name string) bool {
	if target.IsID(name) {
		return t.IDs == nil || slices.Contains(t.IDs, name)
	}
	pattern, byName := t.Tags["Name"]
	return !byName || notOnlyANameTag.MatchString(name) || matches(strings.ToLower(pattern), strings.ToLower(name))
}

func (t Targets) cover(instance target.Target) bool {
	for key, pattern := range t.Tags {
		value, tagged := instance.Tags[key]
		if !tagged || !matches(pattern, value) {
			return false
		}
	}
	return t.IDs == nil || slices.Contains(t.IDs, instance.ID)
}

// matches treats only * as special.
func matches(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return pattern == text
	}
	last := len(parts) - 1
	rest, ok := strings.CutPrefix(text, parts[0])
	if !ok {
		return false
	}
	for _, part := range parts[1:last] {
		_, rest, ok = strings.Cut(rest, part)
		if !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[last])
}

// Terms are what login rules add up to for one identity.
type Terms struct {
	Record bool
	Forwards
}

// Terms adds login rules up, within the limits of any certificate.
func (rules Rules) Terms(id Identity) (terms Terms) {
	for _, rule := range rules {
		login := rule.Login
		terms.Record = terms.Record || login.Record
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

// isSSHPort counts port 22 too, since sshd is likely to be there whatever the rule says.
func (r *Rule) isSSHPort(port Port) bool { return port == target.SSHPort || port == r.SSHPort }

// PushFor returns the OS user for whom a tunnel to port pushes the client's key, and the
// rule that allows it. It prefers the one that the client named. The OS user is empty if
// nothing is pushed.
func (rules Rules) PushFor(port int, named string) (string, *Rule, error) {
	allowing := map[string]*Rule{}
	for _, rule := range rules.where(func(r *Rule) bool { return r.isSSHPort(Port(port)) }) {
		for _, osUser := range rule.Tunnel.PushKeyFor {
			allowing[osUser] = rule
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
	return "", nil, errors.New("name the account as the gateway's user, as ProxyJump %r@GATEWAY does; it may be " +
		strings.Join(osUsers, " or "))
}
