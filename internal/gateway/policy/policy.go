// Package policy decides who someone is, and what they may do. It does no I/O.
package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config/value"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
)

// A Policy is the part of the configuration that decides access. It must not change after Index.
type Policy struct {
	Users    map[string]User    `yaml:"users"`
	Rules    []Rule             `yaml:"rules"`
	Deny     []Deny             `yaml:"deny"`
	Tests    []Test             `yaml:"tests"`
	Accounts map[string]Account `yaml:"accounts"`
	Region   string             `yaml:"region"`

	// Operators and Auditors are groups. Both may see everything, and operators may end connections.
	Operators []string `yaml:"operators"`
	Auditors  []string `yaml:"auditors"`

	SSO            *SSO           `yaml:"sso"`
	Workloads      []Workload     `yaml:"workloads"`
	UserCAs        []value.UserCA `yaml:"user_cas"`
	HostCAs        []value.Key    `yaml:"host_cas"`
	RevokedKeys    []value.Key    `yaml:"revoked_keys"`
	RevokedSerials []value.Number `yaml:"revoked_serials"`

	owners       map[string]string   // the user of each key, by its wire form
	spellings    map[string][]string // the names in users and in rules, by their lower case
	accountNames map[Scope]string
	approvers    map[string]*Approvers // by rule
	workloads    map[string]*Workload
	groups       map[string]bool // that the rules and denies name, in lower case

	asOf time.Time // zero for the present
}

// AsOf returns the policy with its clock stopped at a moment.
func (p *Policy) AsOf(moment time.Time) *Policy {
	stopped := *p
	stopped.asOf = moment
	return &stopped
}

// Now returns the time by which the policy decides.
func (p *Policy) Now() time.Time {
	if p.asOf.IsZero() {
		return time.Now()
	}
	return p.asOf
}

// Index builds the tables that the decisions use. Call it once, when the fields are valid.
func (p *Policy) Index() {
	p.indexSpellings()
	p.indexGroups()
	p.approvers, p.workloads = map[string]*Approvers{}, map[string]*Workload{}
	for _, rule := range p.AllRules() {
		if rule.Approval != nil {
			p.approvers[rule.Name] = rule.Approval
		}
	}
	for i := range p.Workloads {
		p.workloads[p.Workloads[i].Name] = &p.Workloads[i]
	}
	p.owners = map[string]string{}
	for name, user := range p.Users {
		for _, key := range user.Keys {
			p.owners[wire(key)] = name
		}
	}
	p.accountNames = map[Scope]string{}
	for _, name := range slices.Sorted(maps.Keys(p.Accounts)) {
		for _, scope := range p.Accounts[name].Scopes(p.Region) {
			p.accountNames[scope] = cmp.Or(p.accountNames[scope], name)
		}
	}
}

// User is a person or a program. One with no keys logs in by certificate.
type User struct {
	Keys    []value.Key  `yaml:"keys"`
	Groups  []string     `yaml:"groups"`
	Expires value.Expiry `yaml:"expires"`
	// SSO lets the provider's account of this name be this user, although the entry has keys.
	SSO bool `yaml:"sso"`
	// ListsKeys is true for an empty list too, so that removing the last key opens nothing.
	ListsKeys bool `yaml:"-"`
}

// Rule lets some users do some things on some instances.
type Rule struct {
	Name    string   `yaml:"name"`
	Users   []string `yaml:"users"`
	Groups  []string `yaml:"groups"`
	Scope   `yaml:",inline"`
	Targets Targets      `yaml:"targets"`
	SSHPort value.Port   `yaml:"ssh_port"`
	Login   *Login       `yaml:"login"`
	Tunnel  *Tunnel      `yaml:"tunnel"`
	Expires value.Expiry `yaml:"expires"`

	// Approval, if it is set, makes the rule grant only what has been asked for and approved.
	Approval *Approvers `yaml:"approval"`
	// SignedInWithin is how old a sign-in may be when its connection begins. 0 asks for none.
	SignedInWithin value.Duration `yaml:"signed_in_within"`

	// Unrecorded lets the tunnel reach an sshd at which another rule has the same person recorded.
	Unrecorded bool `yaml:"unrecorded"`

	// Transport is the way to sshd. BondPort and Sessions are for a bond, and 0 means the client's default.
	Transport transport.Kind `yaml:"transport"`
	BondPort  value.Port     `yaml:"bond_port"`
	Sessions  int            `yaml:"sessions"`

	// Accounts stand in for the role, and for the region if there is none.
	Accounts []string `yaml:"accounts"`
	// Places are the accounts and regions that the fields above add up to.
	Places []Scope `yaml:"-"`

	// The rest is set only in the copies that RulesFor makes. Request is the one whose approval has granted the rule.
	Request     string `yaml:"-"`
	alsoTargets []Targets
	denies      Denies
}

// Scope is an account and region. Its zero value is the gateway's own.
type Scope struct {
	Region     string `yaml:"region"`
	Role       string `yaml:"role"`
	ExternalID string `yaml:"external_id"`
}

// AWSScope returns the scope as the resolver and the transports know it.
func (s Scope) AWSScope() target.Scope {
	return target.Scope{Region: s.Region, Role: s.Role, ExternalID: s.ExternalID}
}

// AWSAccount returns the account of the scope's role. It is empty for the gateway's own.
func (s Scope) AWSAccount() string { return validRole.FindStringSubmatch(s.Role)[2] }

// Targets selects the instances that satisfy every part.
type Targets struct {
	IDs  []string          `yaml:"ids"`
	Tags map[string]string `yaml:"tags"`
}

// Login grants logins that end at the gateway.
type Login struct {
	As          []string `yaml:"as"`
	Record      bool     `yaml:"record"`
	RecordInput bool     `yaml:"record_input"`
	Browser     bool     `yaml:"browser"` // also from the console's terminal
	Forwards    `yaml:",inline"`
}

// Forwards are the kinds of forwarding inside a login.
type Forwards struct {
	Agent  bool `yaml:"agent_forwarding" json:"agent_forwarding,omitempty"`
	X11    bool `yaml:"x11_forwarding" json:"x11_forwarding,omitempty"`
	Local  bool `yaml:"local_forwarding" json:"local_forwarding,omitempty"`
	Remote bool `yaml:"remote_forwarding" json:"remote_forwarding,omitempty"`
}

// Tunnel grants TCP connections.
type Tunnel struct {
	Ports       []value.Port     `yaml:"ports"`
	PushKeyFor  []string         `yaml:"push_key_for"`
	RemoteHosts []value.HostPort `yaml:"remote_hosts"`
}

// NextExpiry returns the first moment after now at which a user or a rule expires, or else the zero time.
func (p *Policy) NextExpiry(now time.Time) time.Time {
	var next time.Time
	consider := func(expiry value.Expiry) {
		if expiry.At.After(now) && (next.IsZero() || expiry.At.Before(next)) {
			next = expiry.At
		}
	}
	for _, user := range p.Users {
		consider(user.Expires)
	}
	for i := range p.Rules {
		consider(p.Rules[i].Expires)
	}
	return next
}
