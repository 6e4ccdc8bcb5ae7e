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
	// Users maps each user's name to the keys below.
	Users map[string]User `yaml:"users"`
	Rules []Rule          `yaml:"rules"`
	// Deny lists denials, which beat every rule and approval.
	Deny []Deny `yaml:"deny"`
	// Tests are decisions that must hold, or the file is not loaded.
	Tests []Test `yaml:"tests"`
	// Accounts maps a lower-case name for each AWS account to the keys below.
	Accounts map[string]Account `yaml:"accounts"`
	// Region is the default region, if not that of the gateway's environment.
	Region string `yaml:"region"`

	// Operators and Auditors are groups that may see every record. Operators may also `disconnect`.
	Operators []string `yaml:"operators"`
	Auditors  []string `yaml:"auditors"`

	SSO *SSO `yaml:"sso"`
	// Workloads are CI jobs that sign in with a token.
	Workloads []Workload `yaml:"workloads"`
	// UserCAs are the public keys of CAs. A certificate counts for its first principal that is in `users`.
	UserCAs []value.UserCA `yaml:"user_cas"`
	// HostCAs are CAs that replace the pins. Every instance then needs a certificate for its id or private DNS name.
	HostCAs []value.Key `yaml:"host_cas"`
	// RevokedKeys are refused keys of users, hosts or CAs.
	RevokedKeys []value.Key `yaml:"revoked_keys"`
	// RevokedSerials are refused user certificates, whichever CA made them.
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
	// Keys and Groups are their public keys, in OpenSSH's or PuTTY's form, and their groups.
	Keys   []value.Key `yaml:"keys"`
	Groups []string    `yaml:"groups"`
	// Expires ends their access and connections at an RFC 3339 time, or the start of a date in UTC.
	Expires value.Expiry `yaml:"expires"`
	// SSO lets the provider's person of this name be this user, although the entry has `keys`.
	SSO bool `yaml:"sso"`
	// ListsKeys is true for an empty list too, so that removing the last key opens nothing.
	ListsKeys bool `yaml:"-"`
}

// Rule lets some users do some things on some instances.
type Rule struct {
	// Name is its name in the audit log. Required.
	Name string `yaml:"name"`
	// Users and Groups are whom it applies to.
	Users  []string `yaml:"users"`
	Groups []string `yaml:"groups"`
	Scope  `yaml:",inline"`
	// Targets selects the instances, which must satisfy every part. Required.
	Targets Targets `yaml:"targets"`
	// SSHPort is sshd's port.
	SSHPort value.Port `yaml:"ssh_port"`
	// Login grants logins through the gateway.
	Login *Login `yaml:"login"`
	// Tunnel grants tunnels.
	Tunnel *Tunnel `yaml:"tunnel"`
	// Expires is as for a user.
	Expires value.Expiry `yaml:"expires"`

	// Approval makes the rule grant only what has been asked for and approved.
	Approval *Approvers `yaml:"approval"`
	// SignedInWithin is how old a sign-in may be when its connection begins.
	SignedInWithin value.Duration `yaml:"signed_in_within"`

	// Unrecorded lets its tunnels reach an sshd at which another rule has the same person recorded.
	Unrecorded bool `yaml:"unrecorded"`

	// Transport is the way to sshd: `ssm`, `bond` or `endpoint`.
	Transport transport.Kind `yaml:"transport"`
	// BondPort and Sessions are as the client's flags.
	//
	// 0 means the client's default.
	BondPort value.Port `yaml:"bond_port"`
	Sessions int        `yaml:"sessions"`

	// Accounts are the names of the accounts that its instances are in.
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
	// Region, Role and ExternalID are where its instances are, without `accounts`. With that, `region` chooses one
	// region.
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
	// IDs and Tags are ids, and tag values in which case counts and only `*` is special. `mi-` nodes match by id only.
	IDs  []string          `yaml:"ids"`
	Tags map[string]string `yaml:"tags"`
}

// Login grants logins that end at the gateway.
type Login struct {
	// As is the OS users. Required.
	As []string `yaml:"as"`
	// Record records terminals and commands. Any matching rule can demand it.
	Record bool `yaml:"record"`
	// RecordInput also keeps all input, passwords too.
	RecordInput bool `yaml:"record_input"`
	// Browser also allows the console's terminal.
	Browser  bool `yaml:"browser"`
	Forwards `yaml:",inline"`
}

// Forwards are the kinds of forwarding inside a login.
type Forwards struct {
	// Agent, X11, Local and Remote allow `-A`, `-X`, `-L` and `-R`. `-L` to an SSH port also takes a tunnel grant.
	Agent  bool `yaml:"agent_forwarding" json:"agent_forwarding,omitempty"`
	X11    bool `yaml:"x11_forwarding" json:"x11_forwarding,omitempty"`
	Local  bool `yaml:"local_forwarding" json:"local_forwarding,omitempty"`
	Remote bool `yaml:"remote_forwarding" json:"remote_forwarding,omitempty"`
}

// Tunnel grants TCP connections.
type Tunnel struct {
	// Ports are ports of the instance.
	Ports []value.Port `yaml:"ports"`
	// PushKeyFor is the OS users for which the gateway may push the user's own key.
	//
	// The gateway takes the user name that it was given if that is listed, or else the only one listed.
	PushKeyFor []string `yaml:"push_key_for"`
	// RemoteHosts are `HOST:PORT`s behind the instances, reached through any that is running.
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
