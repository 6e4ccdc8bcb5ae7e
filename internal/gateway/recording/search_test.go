package recording

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
)

// castOf makes an event of each piece, a second apart, on a terminal of 20 columns.
func castOf(code string, pieces ...string) string {
	cast := `{"version":2,"width":20,"height":24}` + "\n"
	for i, piece := range pieces {
		data, _ := json.Marshal(piece)
		cast += fmt.Sprintf("[%d, %q, %s]\n", i, code, data)
	}
	return cast
}

func TestSearchFindsWhatAScreenShowed(t *testing.T) {
	keys := func(text string) []string { return append([]string{"$ "}, strings.Split(text, "")...) }
	for name, c := range map[string]struct {
		cast    string
		seconds string
	}{
		"whole, in another case": {castOf("o", "a\r\n", "DROP Table users\r\n", "drop table"), "[1 2]"},
		"a key at a time":        {castOf("o", keys("drop table\r\n")...), "[1]"},
		"corrected":              {castOf("o", keys("drop tx\b\x1b[Kab;\b \ble")...), "[1]"},
		"inserted":               {castOf("o", "dr table", "\x1b[6D", "\x1b[2@op", "\r\n"), "[0]"},
		"deleted":                {castOf("o", "drop my table", "\b\b\b\b\b\b\b\b\x1b[3P", "\r\n"), "[0]"},
		"coloured and cut":       {castOf("o", "x", "dr\x1b[01;3", "1mop\x1b(B \x1b]0;title\a", "ta\x1b[?25lble"), "[1]"},
		"wrapped by readline":    {castOf("o", "0123456789abcd", "drop t", " \r", "able"), "[1]"},
		"erased again":           {castOf("o", "drop table", "\r\x1b[K", "ls\r\n"), "[0]"},
		"drawn again":            {castOf("o", "drop table", "\rdrop table", "\rdrop table\n"), "[0]"},
		"placed by a program":    {castOf("o", "drop\x1b[3;5H table"), "[0]"},
		"after an open title":    {castOf("o", "\x1b]0;\n", "drop table"), "[1]"},
		"on a very long line":    {castOf("o", strings.Repeat("x", maxCells-4), "drop table"), "[1]"},
		"as input":               {castOf("i", "drop tax\x7f", "ble\r"), "[0]"},
		"on two lines":           {castOf("o", "drop \r\ntable"), "[]"},
		"only in a title":        {castOf("o", "\x1b]0;drop table\a"), "[]"},
	} {
		seconds := []float64{}
		onHit := func(hit Hit) { seconds = append(seconds, hit.Second) }
		lines, end := Searching("drop table", func(Header) error { return nil }, onHit)
		_, err := io.WriteString(lines, c.cast)
		must(t, err)
		if end(); fmt.Sprint(seconds) != c.seconds {
			t.Errorf("%s: got %v, want %s", name, seconds, c.seconds)
		}
	}
}

func TestAWatchersTerminalGetsOnlyWhatDraws(t *testing.T) {
	var shown strings.Builder
	cast := castOf("o", "a\x1b]52;c;cm0K", "\a\x1b[6n\x1b[21t\x1bZ\x05\u009b\x1bP+q\x1b\\\x1b[?1000h\x1b[>4;2m",
		"\x1b[3", "1mb\r\n")
	_, err := io.WriteString(Watchable(&shown), cast+`[9, "i", "password"]`+"\n")
	if want := "a\x1b[31mb\r\n"; shown.String() != want || err != nil {
		t.Errorf("got %q, %v", shown.String(), err)
	}
}

func FuzzSearch(f *testing.F) {
	f.Add("a\x1b[5@b\x1b[99C\r\x1b[A\bab\x1b[9P", "ab")
	f.Fuzz(func(t *testing.T, output, text string) {
		if text == "" || len(text) > MaxSearchText {
			t.Skip()
		}
		lines, end := Searching(text, func(Header) error { return nil }, func(hit Hit) {
			if strings.ContainsRune(hit.Line, '\x1b') {
				t.Errorf("a hit has an escape: %q", hit.Line)
			}
		})
		_, _ = io.WriteString(lines, castOf("o", strings.Repeat(output, 300)))
		end()
	})
}
