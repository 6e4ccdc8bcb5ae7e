package openssh

import (
	"slices"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

func FuzzQuotedTextIsOneWord(f *testing.F) {
	f.Add(`it's "a\` + "` # $x")
	f.Fuzz(func(t *testing.T, text string) {
		for _, quoted := range []string{safetext.QuoteShell(text), safetext.QuoteSSH(text)} {
			if got := Words(quoted + " next"); !slices.Equal(got, []string{text, "next"}) {
				t.Fatalf("%q was quoted as %s, and read as %q", text, quoted, got)
			}
		}
	})
}

func TestQuoteWindows(t *testing.T) {
	for text, want := range map[string]string{`a b`: `"a b"`, `a\`: `"a\\"`, `a\"b`: `"a\\\"b"`, `C:\x`: `"C:\x"`} {
		if got := quoteWindows(text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}
