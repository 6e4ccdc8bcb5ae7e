package reach

import (
	"regexp"
	"strings"
	"testing"
)

func TestNoTwoUsersShareARoleSession(t *testing.T) {
	if got := roleSessionOf("ann@example.test"); got != "ssm-gatewayd.ann@example.test" {
		t.Errorf("a plain name became %q", got)
	}
	long := strings.Repeat("a", 60)
	lookalike := strings.TrimPrefix(roleSessionOf("a b"), "ssm-gatewayd.")
	acceptable := regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
	seen := map[string]bool{}
	for _, user := range []string{"a b", "a'b", "a-b", "aéb", "aèb", lookalike, long + "1", long + "2", "名", "前"} {
		name := roleSessionOf(user)
		if seen[name] || !acceptable.MatchString(name) {
			t.Errorf("%q became %q", user, name)
		}
		seen[name] = true
	}
}
