package resolve

import (
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// path.Match has the wildcards and the escape of EC2's filters, for text with no slash or bracket.
func TestAnyCaseLetsEverySpellingThrough(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[a-cA-C0-9ü*?\\ -]{1,20}`).Draw(t, "text")
		limit := rapid.IntRange(1, filterBudget).Draw(t, "limit")
		spelling := strings.Map(func(r rune) rune {
			if r < 'A' || r > 'c' || r == '\\' || !rapid.Bool().Draw(t, "flip") {
				return r
			}
			return r ^ ('a' - 'A')
		}, text)

		patterns := anyCase(text, limit)
		letsThrough := func(pattern string) bool {
			matched, _ := path.Match(pattern, spelling)
			return matched
		}
		if len(patterns) > limit || !slices.ContainsFunc(patterns, letsThrough) {
			t.Fatalf("%q does not get through %q", spelling, patterns)
		}
	})
}
