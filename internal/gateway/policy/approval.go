package policy

import (
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
)

// MaxApproval is the longest that any approval lasts.
const MaxApproval = 30 * 24 * time.Hour

// Approvers say who may approve a request for a rule, how many of them must, and for how long at most.
type Approvers struct {
	// By is the groups that may decide. Required.
	By []string `yaml:"by"`
	// Count is how many people must approve.
	Count value.Number `yaml:"count"`
	// Max is the longest that may be asked for, up to `720h`. Required.
	Max value.Duration `yaml:"max"`
}

// An Approval lets one user use a rule for a while.
type Approval struct {
	Request, Rule string
	// Subject is the provider's id for the user, if they asked with a sign-in.
	Subject string
	// Extent is what the rule granted when they asked, and Instance the only one that they asked for, if any.
	Extent   Extent
	Instance string
	// Approvers has the groups of each person who approved.
	Approvers    [][]string
	Since, Until time.Time
}

// An Extent is all that a rule grants. It is stored, so its names must not change.
type Extent struct {
	Places  []string          `json:"places"` // each is a region and a role
	IDs     []string          `json:"ids,omitempty"`
	Tags    map[string]string `json:"tags,omitempty"`
	SSHPort value.Port        `json:"ssh_port"`

	As          []string `json:"as,omitempty"`
	Record      bool     `json:"record,omitempty"`
	RecordInput bool     `json:"record_input,omitempty"`
	Browser     bool     `json:"browser,omitempty"`
	Forwards

	Ports       []value.Port `json:"ports,omitempty"`
	PushKeyFor  []string     `json:"push_key_for,omitempty"`
	RemoteHosts []string     `json:"remote_hosts,omitempty"`
	Unrecorded  bool         `json:"unrecorded,omitempty"`
}

// place leaves out the external id, which is a secret.
func (s Scope) place() string { return s.Region + " " + s.Role }

// Extent returns what the rule grants today.
func (r *Rule) Extent() Extent {
	extent := Extent{IDs: r.Targets.IDs, Tags: r.Targets.Tags, SSHPort: r.SSHPort, Unrecorded: r.Unrecorded}
	for _, scope := range r.Places {
		extent.Places = append(extent.Places, scope.place())
	}
	if login := r.Login; login != nil {
		extent.As, extent.Browser, extent.Forwards = login.As, login.Browser, login.Forwards
		extent.Record, extent.RecordInput = login.Record, login.RecordInput
	}
	if tunnel := r.Tunnel; tunnel != nil {
		extent.Ports, extent.PushKeyFor = tunnel.Ports, tunnel.PushKeyFor
		for _, host := range tunnel.RemoteHosts {
			extent.RemoteHosts = append(extent.RemoteHosts, host.String())
		}
	}
	return extent
}

// NeedsApproval reports whether the rule is one to ask for, and not one that an approval has granted.
func (r *Rule) NeedsApproval() bool { return r.Approval != nil && r.Request == "" }

// IsMetBy reports whether enough people, each given by their groups, may approve.
func (a *Approvers) IsMetBy(people [][]string) bool {
	var count value.Number
	for _, groups := range people {
		if overlap(a.By, groups) {
			count++
		}
	}
	return count >= a.Count
}

// approvedBy returns what an approval grants of a rule: only what the rule had then, and still has. It is nil if that
// is nothing.
func (r *Rule) approvedBy(approval Approval, id Identity, now time.Time) *Rule {
	then, until := approval.Extent, approval.Until
	for _, limit := range []time.Time{approval.Since.Add(time.Duration(r.Approval.Max)), r.Expires.At} {
		if !limit.IsZero() && limit.Before(until) {
			until = limit
		}
	}
	// A provider may give a name to someone else.
	isAnother := id.SignIn != nil && id.SignIn.Workload == "" && approval.Subject != "" &&
		approval.Subject != id.SignIn.Subject
	targets := Targets{IDs: then.IDs, Tags: then.Tags}
	if approval.Instance != "" {
		targets.IDs = []string{approval.Instance}
	}
	isElsewhere := r.SSHPort != then.SSHPort || !r.Targets.MayOverlap(targets)
	if !now.Before(until) || isAnother || isElsewhere || !r.Approval.IsMetBy(approval.Approvers) {
		return nil
	}

	narrow := *r
	narrow.Request, narrow.Expires.At = approval.Request, until
	narrow.Places = common(r.Places, then.Places, Scope.place)
	narrow.alsoTargets = []Targets{targets}
	if approval.Instance != "" {
		narrow.alsoTargets = append(narrow.alsoTargets, r.Targets)
		narrow.Targets = Targets{IDs: []string{approval.Instance}}
	}
	narrow.Login, narrow.Tunnel = r.Login.within(then), r.Tunnel.within(then)
	narrow.Unrecorded = r.Unrecorded && then.Unrecorded
	if len(narrow.Places) == 0 || narrow.Login == nil && narrow.Tunnel == nil {
		return nil
	}
	return &narrow
}

func (l *Login) within(then Extent) *Login {
	if l == nil || !overlap(l.As, then.As) {
		return nil
	}
	return &Login{
		As: common(l.As, then.As, itself), Record: l.Record || then.Record, RecordInput: l.RecordInput || then.RecordInput,
		Browser: l.Browser && then.Browser,
		Forwards: Forwards{
			Agent: l.Agent && then.Agent, X11: l.X11 && then.X11, Local: l.Local && then.Local, Remote: l.Remote && then.Remote,
		},
	}
}

func (t *Tunnel) within(then Extent) *Tunnel {
	if t == nil {
		return nil
	}
	narrow := &Tunnel{
		Ports:       common(t.Ports, then.Ports, itself),
		PushKeyFor:  common(t.PushKeyFor, then.PushKeyFor, itself),
		RemoteHosts: common(t.RemoteHosts, then.RemoteHosts, value.HostPort.String),
	}
	if len(narrow.Ports)+len(narrow.RemoteHosts) == 0 {
		return nil
	}
	return narrow
}

// common keeps the items whose keys are listed.
func common[T any, K comparable](items []T, listed []K, key func(T) K) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !slices.Contains(listed, key(item)) })
}

func itself[T any](item T) T { return item }

// Requestable returns the rules that someone may ask for.
func (p *Policy) Requestable(id Identity) Rules {
	if !p.TakesRequests() {
		return nil
	}
	return p.RulesFor(id.AsIfApproved()).Where((*Rule).NeedsApproval)
}

// Honours reports whether an approval can grant a user anything. groups are those that a provider or a CA gave them.
func (p *Policy) Honours(approval Approval, user string, groups []string) bool {
	id := Identity{User: user, Groups: groups, Approvals: func() []Approval { return []Approval{approval} }}
	return (p.HasOwnProof(user) || p.MayBeVouchedFor(user)) && p.RulesFor(id.AsIfRecent()).Requests() != nil
}

// ApproversOf returns those of the rule with a name, or nil if no such rule needs approval.
func (p *Policy) ApproversOf(rule string) *Approvers { return p.approvers[rule] }

// TakesRequests reports whether any rule needs approval.
func (p *Policy) TakesRequests() bool { return len(p.approvers) > 0 }

// MayApprove reports whether someone may decide other people's requests for a rule. A job never may.
func (p *Policy) MayApprove(id Identity, rule string) bool {
	approvers := p.approvers[rule]
	return approvers != nil && p.workloads[id.User] == nil && overlap(approvers.By, p.GroupsOf(id))
}

// IsApprover reports whether there is any such rule.
func (p *Policy) IsApprover(id Identity) bool {
	for rule := range p.approvers {
		if p.MayApprove(id, rule) {
			return true
		}
	}
	return false
}
