package config

import (
	"fmt"
	"slices"
	"testing"
)

func TestATunnelUndercutsALoginOnlyForThoseWhoHaveBoth(t *testing.T) {
	const format = bareSettings + `
users: {ann: {groups: [a, all]}, bob: {groups: [b, all]}, a: {}}
rules:
  - {name: login, %s, targets: {tags: {Name: x}}, login: {as: [app], record: true}}
  - {name: tunnel, %s, targets: {tags: {Name: x}}, tunnel: {ports: [22]}}`
	for _, test := range []struct{ one, other, who string }{
		{"users: [ann]", "users: [ann]", "ann"},
		{"users: [ann]", "users: [bob]", ""},
		{"users: [ann], groups: [a]", "groups: [all]", "ann"},
		{"groups: [a]", "groups: [b]", ""},
		{"groups: [a]", "users: [a]", ""},
		{"groups: [a, b]", "groups: [all]", "ann and others"},
		{"users: [unlisted]", "users: [bob, unlisted]", "unlisted"},
		{"groups: [outside]", "groups: [a, outside]", "the group outside"},
		{"groups: [outside]", "users: [outside]", ""},
	} {
		var want []string
		if test.who != "" {
			want = []string{"rule tunnel lets " + test.who + " tunnel to sshd, which is refused " +
				"where rule login records them; to allow it, give the first `unrecorded: true`"}
		}
		for _, pair := range [][]any{{test.one, test.other}, {test.other, test.one}} {
			if got := parse(t, fmt.Sprintf(format, pair...)).undercutLogins(); !slices.Equal(got, want) {
				t.Errorf("%q: got %q", pair, got)
			}
		}
	}
}
