package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
	"github.com/ssm-proxy/ssm-proxy/internal/transport"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/bond"
)

func (c *Config) validateRules(list place) error {
	taken := map[string]bool{}
	for i := range c.Rules {
		rule := &c.Rules[i]
		at := list.item(i)
		rule.SSHPort = cmp.Or(rule.SSHPort, target.SSHPort)
		if !policy.IsPlainName(rule.Name) || taken[rule.Name] {
			return at.key("name").errorf("a rule needs a name of its own, of letters, digits and . _ @ + -")
		}
		taken[rule.Name] = true
		err := cmp.Or(validateSubjects(rule, at, c.isName), validateTargets(rule, at), validateGrants(rule, at))
		if err != nil {
			return err
		}
		if err := cmp.Or(validateTransport(rule, at), c.validateConditions(rule, at), c.placeRule(rule, at)); err != nil {
			return err
		}
	}
	return nil
}

// validateSubjects accepts a user who is missing from users, so that removing someone
// always takes effect. That is only a warning, as is a list that has lost its last entry.
func validateSubjects(r *policy.Rule, at place, isName func(string) bool) error {
	if len(r.Users)+len(r.Groups) == 0 && !at.has("users") && !at.has("groups") {
		return at.errorf("rule %s names no users and no groups", r.Name)
	}
	return cmp.Or(
		checkEach(r.Users, isName, "a user's name", at.key("users")),
		checkEach(r.Groups, isName, "a group's name", at.key("groups")),
	)
}

func validateTargets(r *policy.Rule, at place) error {
	switch {
	case r.Region != "" && !target.IsRegion(r.Region):
		return at.key("region").errorf("%q is not a region", r.Region)
	case !policy.IsRole(r.Role):
		return at.key("role").errorf("%q is not a role's ARN", r.Role)
	case r.ExternalID != "" && r.Role == "":
		return at.key("external_id").errorf("external_id needs a role")
	}
	return validateSelection(r.Targets, "rule "+r.Name, at.key("targets"))
}

func validateSelection(t policy.Targets, owner string, at place) error {
	switch {
	case t.IDs != nil && len(t.IDs) == 0:
		return at.key("ids").errorf("ids is empty")
	case t.Tags != nil && len(t.Tags) == 0:
		return at.key("tags").errorf("tags is empty")
	case t.IDs == nil && t.Tags == nil:
		return at.errorf(`%s has empty targets; for every named instance write {tags: {Name: "*"}}`, owner)
	}
	return checkEach(t.IDs, target.IsID, "an instance id", at.key("ids"))
}

func validateGrants(r *policy.Rule, at place) error {
	const what = "an OS user's name"
	switch {
	case r.Login == nil && r.Tunnel == nil:
		return at.errorf("rule %s grants neither login nor tunnel", r.Name)
	case r.Login != nil && len(r.Login.As) == 0:
		return at.key("login").errorf("login needs as, the OS users to log in as")
	case r.Login != nil && r.Login.RecordInput && !r.Login.Record:
		return at.key("login").key("record_input").errorf("record_input needs record: true")
	case r.Unrecorded && r.Tunnel == nil:
		return at.key("unrecorded").errorf("unrecorded is for a tunnel, and rule %s grants none", r.Name)
	case r.Tunnel != nil && len(r.Tunnel.Ports)+len(r.Tunnel.RemoteHosts) == 0:
		return at.key("tunnel").errorf("tunnel needs ports or remote_hosts")
	}
	if r.Login != nil {
		if err := checkEach(r.Login.As, policy.IsOSUser, what, at.key("login").key("as")); err != nil {
			return err
		}
	}
	if r.Tunnel != nil {
		return checkEach(r.Tunnel.PushKeyFor, policy.IsOSUser, what, at.key("tunnel").key("push_key_for"))
	}
	return nil
}

func validateTransport(r *policy.Rule, at place) error {
	kinds := []transport.Kind{"", transport.SSM, transport.Bond, transport.Endpoint}
	isNode := func(id string) bool { return target.ByID(id, target.Scope{}).Kind == target.Node }
	reachesSSH := r.Login != nil || r.Tunnel != nil && slices.ContainsFunc(r.Tunnel.Ports, r.IsSSHPort)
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

// maxScopes is the most accounts and regions that a rule may span. A name is looked up in each of them.
const maxScopes = 256

// validAccountName is one label of a host's name, in the lower case that ssh turns it into.
var validAccountName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// placeRule works out where a rule's instances are.
func (c *Config) placeRule(rule *policy.Rule, at place) error {
	list := at.key("accounts")
	switch {
	case rule.Accounts == nil:
		rule.Region = cmp.Or(rule.Region, c.Region)
		rule.Places = []policy.Scope{rule.Scope}
		return nil
	case len(rule.Accounts) == 0:
		return list.errorf("accounts is empty")
	case rule.Role != "":
		return at.key("role").errorf("rule %s has both accounts and a role", rule.Name)
	}
	for i, name := range rule.Accounts {
		account, known := c.Accounts[name]
		if !known {
			return list.item(i).errorf("%q is not in accounts", name)
		}
		scopes := account.Scopes(c.Region)
		if rule.Region != "" {
			scopes = slices.DeleteFunc(scopes, func(scope policy.Scope) bool { return scope.Region != rule.Region })
		}
		if len(scopes) == 0 {
			return at.key("region").errorf("%q is not among the regions of the account %s", rule.Region, name)
		}
		rule.Places = append(rule.Places, scopes...)
		if len(rule.Places) > maxScopes {
			return list.errorf("rule %s spans more than %d accounts and regions", rule.Name, maxScopes)
		}
	}
	return nil
}

func validateAccount(a policy.Account, name string, at place) error {
	switch {
	case !validAccountName.MatchString(name):
		return at.errorf("%q is not an account's name of lower-case letters, digits, _ and -", name)
	case name == "ssm" || target.IsKnownRegionForm(name):
		return at.errorf("%s cannot name an account, since NAME.%s already has a meaning", name, name)
	case !policy.IsRole(a.Role):
		return at.key("role").errorf("%q is not a role's ARN", a.Role)
	case a.ExternalID != "" && a.Role == "":
		return at.key("external_id").errorf("external_id needs a role")
	case a.Regions != nil && len(a.Regions) == 0:
		return at.key("regions").errorf("regions is empty")
	case len(a.Regions) > maxScopes:
		return at.key("regions").errorf("an account has at most %d regions", maxScopes)
	}
	return checkEach(a.Regions, target.IsRegion, "a region", at.key("regions"))
}

func (c *Config) validateAccounts(accounts place) error {
	places := accounts.keys()
	for _, name := range slices.Sorted(maps.Keys(c.Accounts)) {
		if err := validateAccount(c.Accounts[name], name, cmp.Or(places[name], accounts)); err != nil {
			return err
		}
	}
	return nil
}
