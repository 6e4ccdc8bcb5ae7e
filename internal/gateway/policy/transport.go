package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/bond"
)

// TransportTo returns the way to a port. Only SSH takes the rule's own.
func (r *Rule) TransportTo(port int) transport.Kind {
	if !r.isSSHPort(Port(port)) {
		return transport.SSM
	}
	return cmp.Or(r.Transport, transport.SSM)
}

func (r *Rule) validateTransport(at place) error {
	kinds := []transport.Kind{"", transport.SSM, transport.Bond, transport.Endpoint}
	isNode := func(id string) bool { return target.ByID(id, target.Scope{}).Kind == target.Node }
	reachesSSH := r.Login != nil || r.Tunnel != nil && slices.ContainsFunc(r.Tunnel.Ports, r.isSSHPort)
	switch {
	case !slices.Contains(kinds, r.Transport):
		return at.key("transport").errorf("transport is ssm, bond or endpoint, not %q", r.Transport)
	case r.Transport != transport.Bond && at.has("bond_port"):
		return at.key("bond_port").errorf("bond_port needs transport: bond")
	case r.Transport != transport.Bond && at.has("sessions"):
		return at.key("sessions").errorf("sessions needs transport: bond")
	case at.has("sessions") && (r.Sessions < 1 || r.Sessions > bond.MaxLanes):
		return at.key("sessions").errorf("a bond has from 1 to %d sessions", bond.MaxLanes)
	case r.Transport == transport.Endpoint && slices.ContainsFunc(r.Targets.IDs, isNode):
		return at.key("transport").errorf("no endpoint leads to an mi- node; give those a rule of their own")
	case cmp.Or(r.Transport, transport.SSM) != transport.SSM && !reachesSSH:
		return at.key("transport").errorf("transport is for logins and SSH ports, and rule %s grants neither", r.Name)
	}
	return nil
}

// transportNotes says nothing of a plain session.
func (r *Rule) transportNotes() []string {
	if r.Transport == transport.Endpoint {
		return []string{"through an Instance Connect Endpoint, for an hour at most"}
	}
	if r.Transport != transport.Bond {
		return nil
	}
	note := "over a bond"
	if r.Sessions != 0 {
		note += fmt.Sprintf(" of up to %d sessions", r.Sessions)
	}
	if r.BondPort != 0 {
		note += fmt.Sprintf(" to port %d", r.BondPort)
	}
	return []string{note}
}
