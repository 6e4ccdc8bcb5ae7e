package reach

import (
	"regexp"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/transport/ssm"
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

// The transport keeps a mark for each User, so that one user's lost upload slows nobody else's.
func TestEachUsersSessionsHaveTheirOwnUploadMark(t *testing.T) {
	cfg := &config.Config{StateDir: t.TempDir()}
	cloud := NewCloud(cfg, zap.NewNop())
	for _, user := range []string{"ann", "bob"} {
		services := cloud.ServicesFor(cfg, user, "", nil)
		if plain, lanes := services.Transport.(ssm.Transport).User, services.Sessions.User; plain != user || lanes != user {
			t.Errorf("%s's sessions use the marks of %q and %q", user, plain, lanes)
		}
	}
}
