package safetext

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		`C:\東京 "a"`:          `C:\東京 "a"`,
		"a\r\nb\x1b[2J":      `a\r\nb\x1b[2J`,
		"db\u009b2J\u202e":   `db\u009b2J\u202e`,
		"not UTF-8: \x9b2J.": `not UTF-8: \x9b2J.`,
	} {
		if got := Printable(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestAnyBytesBecomePrintable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		got := Printable(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
		if !utf8.ValidString(got) || strings.ContainsFunc(got, isUnprintable) || Printable(got) != got {
			t.Fatalf("got %q", got)
		}
	})
}

func TestEscapeBytes(t *testing.T) {
	if got, want := EscapeBytes("é\r\u009b\xff\ufffd", unicode.IsControl), `é\x0d\xc2\x9b\xff`+"\ufffd"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJSONIsPrintableAndKeepsItsValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		encoded, err := JSON(text)
		if err != nil || strings.ContainsFunc(strings.TrimSuffix(encoded, "\n"), isUnprintable) {
			t.Fatalf("got %q, %v", encoded, err)
		}
		var decoded string
		if err := json.Unmarshal([]byte(encoded), &decoded); err != nil || decoded != text {
			t.Fatalf("%s decodes to %q, %v", encoded, decoded, err)
		}
	})
}

func TestTableAlignsByWidthOnScreen(t *testing.T) {
	got := Table([][]string{{"NAME", "ID"}, {"東京都", "1"}, {"a\nb", ""}})
	if want := "NAME    ID\n東京都  1\na\\nb    -\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
