package config

import (
	"strings"
	"testing"
)

const withAccess = `listen: ":22"
state_dir: state
audit_log: "-"
accounts: {dev: {}, prod: {role: "arn:aws:iam::444455556666:role/gateway"}}
users: {ann: {groups: [dev]}}
rules:
  - {name: dev, groups: [dev], accounts: [dev], targets: {tags: {Env: dev}}, login: {as: [me]}, expires: 2001-01-01}
  - {name: prod, groups: [dev], targets: {tags: {Env: prod}}, login: {as: [me]}, approval: {by: [leads], max: 4h}}
deny: [{name: no-pci, groups: [guests], targets: {tags: {Scope: pci}}}]
workloads: [{name: ci, issuer: "https://gitlab.com", audience: gw, claims: {project_path: a/b}}]
notify: {webhook: "https://hooks.example.com/T0KEN", secret_file: hook}
tests:
  - {user: ann, tags: {Env: dev}, as: me, expect: allow}
  - {user: ann, tags: {Env: dev}, account: prod, expect: deny}
  - {user: ann, tags: {Env: dev}, port: 22, expect: deny}
  - {groups: [dev], tags: {Env: prod}, expect: approval}
  - {groups: [dev, guests], tags: {Env: prod, Scope: pci}, expect: deny}
`

func TestMistakesInAccessAreNamed(t *testing.T) {
	if _, err := Parse([]byte(withAccess)); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{", approval: {by: [leads], max: 4h}", "",
			"line 16: the test expects approval, but the decision is allow, by rule prod"},
		{"groups: [guests]", "groups: [guest]", "line 17: the test expects deny, but the decision is approval"},
		{"groups: [guests]", "groups: [dev]", ""},
		{"groups: [guests], targets: {tags: {Scope: pci", "users: [ann], targets: {tags: {Env: dev", "by deny no-pci"},
		{"groups: [guests], ", "", "line 9: deny no-pci names no users"},
		{"{tags: {Scope: pci}}", "{}", "line 9: deny no-pci has empty targets"},
		{"account: prod", "account: stage", "line 14: no rule or account"},
		{"expect: allow", "expect: yes", "line 13: a test needs expect"},
		{", max: 4h", "", "line 8: approval needs a max"},
		{"by: [leads], ", "", "line 8: approval needs by"},
		{"max: 4h", "max: 4h, count: 0", "line 8: count must be"},
		{"{by: [leads], max: 4h}", "", "a value is missing"},
		{", claims: {project_path: a/b}", "", "line 10: workload ci needs claims"},
		{"project_path: a/b", "ref: main", "line 10: workload ci needs claims"},
		{"project_path: a/b", "sub: 'project_path:*'", "line 10: workload ci needs claims"},
		{"name: ci", "name: Ann", "line 10: a workload needs a name that no user has"},
		{"https://hooks", "http://hooks", "line 11: webhook needs an https URL"},
		{", secret_file: hook", "", "line 11: notify needs a secret_file"},
	} {
		_, err := Parse([]byte(strings.Replace(withAccess, c[0], c[1], 1)))
		if (err == nil) != (c[2] == "") || err != nil && (!strings.Contains(err.Error(), c[2]) ||
			strings.Contains(err.Error(), "T0KEN")) {
			t.Errorf("%q for %q: %v", c[1], c[0], err)
		}
	}
}
