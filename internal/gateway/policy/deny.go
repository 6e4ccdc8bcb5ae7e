package policy

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// A Deny keeps some people from some instances, in every account, whatever the rules and approvals say.
type Deny struct {
	// Name, Users, Groups and Targets are as in a rule.
	Name    string   `yaml:"name"`
	Users   []string `yaml:"users"`
	Groups  []string `yaml:"groups"`
	Targets Targets  `yaml:"targets"`
}

// Covers takes tags that could not be read for a match.
func (d *Deny) Covers(instance target.Target) bool {
	if instance.Tags == nil {
		return Targets{IDs: d.Targets.IDs}.Cover(instance)
	}
	return d.Targets.Cover(instance)
}

// Denies are some of a policy's.
type Denies []*Deny

// DeniesFor returns those that apply to someone. They ignore case, so that no spelling gets around one.
func (p *Policy) DeniesFor(id Identity) (denies Denies) {
	if len(p.Deny) == 0 {
		return nil
	}
	hasAny := func(names []string, own ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			return slices.ContainsFunc(own, func(ours string) bool { return strings.EqualFold(name, ours) })
		})
	}
	groups := p.GroupsOf(id)
	for i := range p.Deny {
		if deny := &p.Deny[i]; hasAny(deny.Users, id.User) || hasAny(deny.Groups, groups...) {
			denies = append(denies, deny)
		}
	}
	return denies
}

// Covering returns the names of those that cover an instance.
func (denies Denies) Covering(instance target.Target) (names []string) {
	for _, deny := range denies {
		if deny.Covers(instance) {
			names = append(names, deny.Name)
		}
	}
	return names
}

// Behind is a host that an instance is to connect to.
type Behind struct {
	Host string
	Port int
	// Searched says that every account has been searched for the Machines that it may be.
	Searched bool
	Machines []target.Target
}

var machineName = regexp.MustCompile(`(?i)^(ip-\d|i-[0-9a-f]{8})`)

func (b Behind) address() netip.Addr {
	address, _ := netip.ParseAddr(b.Host)
	return address.Unmap()
}

// IsLoopback reports whether the host is the instance itself.
func (b Behind) IsLoopback() bool { return b.Host == "localhost" || b.address().IsLoopback() }

// CanBeSearchedFor reports whether AWS could say which instance the host is. Only the instance can resolve other names.
func (b Behind) CanBeSearchedFor() bool {
	return b.address().IsValid() || machineName.MatchString(b.Host)
}

// Is reports whether the host is an instance's own address or private name.
func (b Behind) Is(instance target.Target) bool {
	return b.address().String() == instance.PrivateIP || strings.EqualFold(b.Host, instance.PrivateDNS)
}

// MayBe is Is for the other names that EC2 gives too.
func (b Behind) MayBe(instance target.Target) bool {
	label, _, _ := strings.Cut(strings.ToLower(b.Host), ".")
	return b.Is(instance) || label == instance.ID || label == "ip-"+strings.ReplaceAll(instance.PrivateIP, ".", "-")
}

// DeniesBehind reports whether a deny keeps someone from a host. A host that cannot be identified might be a denied
// instance, so it is allowed only if one of their rules has it in remote_hosts.
func (p *Policy) DeniesBehind(id Identity, b Behind) bool {
	denies := p.DeniesFor(id)
	switch {
	case len(denies) == 0, b.IsLoopback():
		return false
	case b.CanBeSearchedFor() && !b.Searched,
		slices.ContainsFunc(b.Machines, func(machine target.Target) bool { return denies.Covering(machine) != nil }):
		return true
	}
	return !slices.ContainsFunc(b.Machines, b.Is) && len(p.RemoteHostRules(id, b.Host, b.Port)) == 0
}
