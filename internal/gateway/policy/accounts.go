package policy

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Account names a role and its regions. With no role it is the gateway's own account.
type Account struct {
	// Role and ExternalID are the role to assume, unless the account is the gateway's own.
	Role       string `yaml:"role"`
	ExternalID string `yaml:"external_id"`
	// Regions are its regions, if not `region`.
	Regions []string `yaml:"regions"`
}

// Scopes returns a scope for each region, or for the default one if the account lists none.
func (a Account) Scopes(defaultRegion string) []Scope {
	regions := a.Regions
	if regions == nil {
		regions = []string{defaultRegion}
	}
	var scopes []Scope
	for _, region := range regions {
		scopes = append(scopes, Scope{Region: region, Role: a.Role, ExternalID: a.ExternalID})
	}
	return scopes
}

func scopeOf(scope target.Scope) Scope {
	return Scope{Region: scope.Region, Role: scope.Role, ExternalID: scope.ExternalID}
}

// AccountNumber returns the account of a scope's role. It is empty for the gateway's own.
func AccountNumber(scope target.Scope) string { return scopeOf(scope).AWSAccount() }

// AccountName returns what accounts calls a scope, or else its [AccountNumber].
func (p *Policy) AccountName(scope target.Scope) string {
	return cmp.Or(p.accountNames[scopeOf(scope)], AccountNumber(scope))
}

// InAccount keeps the scopes that belong to an entry of accounts, even where a rule spells the role out.
func (p *Policy) InAccount(name string, scopes []target.Scope) []target.Scope {
	account, known := p.Accounts[name]
	if !known {
		return nil
	}
	own := account.Scopes(p.Region)
	isElsewhere := func(scope target.Scope) bool { return !slices.Contains(own, scopeOf(scope)) }
	return slices.DeleteFunc(slices.Clone(scopes), isElsewhere)
}

// AllScopes returns each scope of the rules and of the accounts once.
func (p *Policy) AllScopes() []target.Scope { return p.Everywhere().Scopes() }

// Everywhere returns a rule that grants nothing, and covers every instance in those scopes.
func (p *Policy) Everywhere() *Rule {
	var named Rule
	for _, name := range slices.Sorted(maps.Keys(p.Accounts)) {
		named.Places = append(named.Places, p.Accounts[name].Scopes(p.Region)...)
	}
	var all Rule
	for _, scope := range append(p.AllRules(), &named).Scopes() {
		all.Places = append(all.Places, scopeOf(scope))
	}
	return &all
}

// Scopes returns the accounts and regions of the rule's instances.
func (r *Rule) Scopes() []target.Scope { return Rules{r}.Scopes() }

// ScopeFor returns a scope of the rule from which an instance was seen.
func (r *Rule) ScopeFor(instance Target) (scope Scope, found bool) {
	for _, scope := range r.Places {
		if slices.Contains(instance.SeenFrom, scope.AWSScope()) {
			return scope, true
		}
	}
	return Scope{}, false
}

// In keeps the rules that have instances in a scope.
func (rules Rules) In(scope target.Scope) Rules {
	return rules.Where(func(r *Rule) bool { return slices.Contains(r.Places, scopeOf(scope)) })
}

var validRole = regexp.MustCompile(`^(arn:[a-z-]+:iam::(\d{12}):role/[\w+=,.@/-]+)?$`)

// IsRole reports whether text is a role's ARN, or is empty for the gateway's own role.
func IsRole(text string) bool { return validRole.MatchString(text) }
