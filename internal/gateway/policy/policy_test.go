package policy

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestOnlyAStarIsSpecial(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "5000")
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab*?/]{0,5}`).Draw(t, "pattern")
		text := rapid.StringMatching(`[ab?/]{0,5}`).Draw(t, "text")
		model := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if matches(pattern, text) != model.MatchString(text) {
			t.Fatal("differs from the model")
		}
	})
}

func FuzzParseRoute(f *testing.F) {
	for _, seed := range []string{"ec2-user+web+1", "me", "+", "a+\x1b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		route, err := ParseRoute(name)
		joined := route.OSUser
		if route.Target != "" {
			joined += "+" + route.Target
		}
		if err == nil && (joined != name || strings.Contains(route.OSUser, "+") || strings.ContainsAny(name, "\n\x1b")) {
			t.Fatalf("%q became %+v", name, route)
		}
	})
}
