package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
)

// maxUserLines is the most users times rules for which a summary goes by user.
const maxUserLines = 10_000

// Summary says how people are known, and who may do what. Its length is in proportion to the file's.
func (c *Config) Summary() []string {
	lines := c.describeSettings()
	byUser := len(c.Users)*len(c.Rules) <= maxUserLines
	now := time.Now()
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		expiry := c.Users[name].Expires
		if !expiry.At.IsZero() {
			lines = append(lines, fmt.Sprintf("%s has access until %s", name, expiry))
		}
		if byUser && !expiry.Passed(now) {
			lines = append(lines, withSubject(name, c.Describe(policy.Identity{User: name}))...)
		}
	}
	for _, rule := range c.AllRules() {
		if rule.Expires.Passed(now) {
			continue
		}
		// Only where every user is listed, and has been shown, is there no more to say.
		if !byUser || c.HasOutsideNames() || len(c.Workloads) > 0 {
			lines = append(lines, withSubject("anyone in rule "+rule.Name, describeRule(rule, policy.Identity{}))...)
			lines = append(lines, describeSubjects(rule))
		}
	}
	return lines
}

func withSubject(subject string, grants []string) []string {
	for i, grant := range grants {
		grants[i] = subject + " may " + grant
	}
	return grants
}

func describeSubjects(r *policy.Rule) string {
	return "rule " + r.Name + " is for " + listSubjects(r.Users, r.Groups)
}

func listSubjects(users, groups []string) string {
	var names []string
	for _, named := range subjectsOf(users, groups) {
		names = append(names, named.String())
	}
	return cmp.Or(strings.Join(names, ", "), "nobody")
}

func (c *Config) describeSettings() []string {
	var lines []string
	add := func(format string, values ...any) { lines = append(lines, fmt.Sprintf(format, values...)) }
	for _, name := range slices.Sorted(maps.Keys(c.Accounts)) {
		add("account %s is %s", name, describeAccount(c.Accounts[name]))
	}
	if c.SSO != nil {
		add("people sign in at %s for %s, as their %s, with groups from %s",
			c.SSO.Issuer, time.Duration(c.SSO.ValidFor), c.SSO.UserClaim, c.SSO.GroupsClaim)
	}
	if c.SSO != nil && c.SSO.Flow == policy.Redirect {
		add("the provider must have the redirect URI %s for the client %s", c.SSO.RedirectURI(), c.SSO.ClientID)
	}
	for _, w := range c.Workloads {
		add("jobs of %s with %s sign in as %s for %s, in %s",
			w.Issuer, describePairs(w.Claims), w.Name, w.ValidFor, cmp.Or(strings.Join(w.Groups, ", "), "no group"))
	}
	for _, deny := range c.Deny {
		add("deny %s keeps %s from %s", deny.Name, listSubjects(deny.Users, deny.Groups), describeTargets(deny.Targets))
	}
	for _, rule := range c.AllRules().Where((*policy.Rule).NeedsApproval) {
		add("rule %s needs the approval of %d of %s", rule.Name, rule.Approval.Count, listSubjects(nil, rule.Approval.By))
	}
	if len(c.Tests) > 0 {
		add("all tests pass: %d", len(c.Tests))
	}
	for _, ca := range c.UserCAs {
		if ca.GroupsFromPrincipals {
			add("the CA %s vouches for any user and any group", ssh.FingerprintSHA256(ca.Key.PublicKey))
		} else {
			add("the CA %s vouches for any listed user", ssh.FingerprintSHA256(ca.Key.PublicKey))
		}
	}
	if len(c.Operators) > 0 {
		add("the operators are the groups %s", strings.Join(c.Operators, ", "))
	}
	if len(c.Auditors) > 0 {
		add("the auditors are the groups %s", strings.Join(c.Auditors, ", "))
	}
	if len(c.RevokedKeys)+len(c.RevokedSerials) > 0 {
		add("%d keys and %d serials are revoked", len(c.RevokedKeys), len(c.RevokedSerials))
	}
	if c.MaxConnectionAge > 0 {
		add("a connection ends after %s", time.Duration(c.MaxConnectionAge))
	}
	if c.Store.InS3() {
		add("the store is s3://%s/%s", c.Store.Bucket, c.Store.Prefix)
	}
	return lines
}

func describeAccount(a policy.Account) string {
	text := a.Role
	if text == "" {
		text = "the gateway's own"
	}
	if a.Regions == nil {
		return text
	}
	return text + ", in " + strings.Join(a.Regions, " and ")
}
