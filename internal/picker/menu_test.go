package picker

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rivo/uniseg"
	"pgregory.net/rapid"
)

// pause stands in a script for a moment in which nothing is typed.
const pause = "\x00"

type script struct{ *strings.Reader }

func (s script) soon() (byte, error) {
	b, err := s.ReadByte()
	if err != nil || b == pause[0] {
		return 0, errPause
	}
	return b, nil
}

func (s script) next() (byte, error) {
	for {
		b, err := s.ReadByte()
		if err != nil || b != pause[0] {
			return b, err
		}
	}
}

func thirtyRows() *menu {
	var choices []Choice
	for n := range 30 {
		row := fmt.Sprintf("row-%02d 東京都の長い名前", n)
		choices = append(choices, Choice{Row: row, Details: fmt.Sprintf("Shard=s%d", n%3)})
	}
	return newMenu("NAME", choices)
}

// typeInto returns the actions that would have ended the picker.
func typeInto(m *menu, keys string) (ends []action) {
	in := script{strings.NewReader(keys)}
	for {
		pressed, err := readKey(in)
		if err != nil {
			return ends
		}
		if pressed.action == choose || pressed.action == cancel {
			ends = append(ends, pressed.action)
		}
		m.press(pressed)
	}
}

func TestKeysMoveAndEdit(t *testing.T) {
	for _, test := range []struct {
		name, keys, query string
		row               int
	}{
		{"arrows", "\x1b[B\x1bOB\x1b[B\x1b[A", "", 2},
		{"an arrow in pieces", "\x1b[" + pause + "B", "", 1},
		{"the top", "\x1b[A\x1b[5~", "", 0},
		{"Ctrl-N, Tab, Ctrl-P and Shift-Tab", "\x0e\x0e\t\t\x10\x1b[Z", "", 2},
		{"paging", "\x1b[6~\x1b[6~\x1b[5~", "", 12},
		{"End", "\x1b[F\x1b[B", "", 29},
		{"End in tmux", "\x1b[4~", "", 29},
		{"Home", "\x1bOF\x1b[1~", "", 0},
		{"a tag", "shard=S2\x1b[B", "shard=S2", 5},
		{"UTF-8", "東京x\x7f\x7f", "東", 0},
		{"bytes that are not UTF-8", "\xe9r\xff\x80", "r", 0},
		{"left and Delete", "rw-x07\x1b[D\x1b[D\x02\x1b[3~\x01\x1b[Co", "row-07", 7},
		{"words", "row aa bb\x1b[1;5D\x17\x1bf\x1b\x7f", "row ", 0},
		{"Ctrl-U and Ctrl-K", "xx-21yy\x02\x02\x0b\x01\x06\x06\x15\x05", "-21", 21},
		{"a paste", "\x1b[200~row-1\r\n\ts0\x1b[201~", "row-1   s0", 12},
		{"unknown keys", "\t\x1b[15~\x1bOP\x1b[[A\x1b[2$\x1b[1;2Q\x1b[<0;3;4M\x1bx\x1b[I\x0c\x7f", "", 1},
		{"the terminal's reports", "\x1b]11;rgb:0/0/0\a\x1bP>|xterm\x1b\\\x1b[?62;4c\x1b]" + pause + "r", "r", 0},
	} {
		m := thirtyRows()
		ends := typeInto(m, test.keys)
		if len(ends) > 0 || string(m.query) != test.query || m.matches[m.selected] != test.row {
			t.Errorf("%s: ended by %v, query %q, matches %v, selected %d",
				test.name, ends, string(m.query), m.matches, m.selected)
		}
	}
}

func TestAMatchOfTheNameComesFirst(t *testing.T) {
	m := newMenu("NAME", []Choice{
		{Row: "build  i-01768db3", Name: "build"},
		{Row: "cache  i-00000001", Name: "cache"},
		{Row: "chatdb i-00000002", Name: "chatdb"},
		{Row: "DB     i-00000003", Name: "DB"},
	})
	typeInto(m, "db")
	if want := []int{3, 2, 0}; !slices.Equal(m.matches, want) {
		t.Errorf("the order is %v, want %v", m.matches, want)
	}
}

func TestKeysThatEnd(t *testing.T) {
	for keys, want := range map[string]action{
		"\r": choose, "\n": choose, "\x1bOM": choose,
		"\x1b" + pause: cancel, "\x1b\x1b" + pause: cancel, "\x03": cancel, "\x1b[1\x03": cancel, "\x1b[200~a\x03": cancel,
	} {
		in := script{strings.NewReader(keys + "next")}
		pressed, err := readKey(in)
		rest, _ := io.ReadAll(in)
		if err != nil || pressed.action != want || string(rest) != "next" {
			t.Errorf("%q gave %v, %v and left %q", keys, pressed, err, rest)
		}
	}
}

func TestTheMenuAlwaysFitsAndShowsTheSelection(t *testing.T) {
	ours := regexp.MustCompile(`\x1b\[[0-9]*[mJA]`)
	pieces := []string{
		"\x1b[A", "\x1b[B", "\x1b[6~", "\x1b[F", "\x1b[D", "\x7f", "\x17", "\x1b", "[", "東京", "\xe9", "1", " ", "\u009b",
		"\x1b[200~", "\x1b[201~", strings.Repeat("w", 300),
	}
	rapid.Check(t, func(t *rapid.T) {
		m := thirtyRows()
		for range 4 {
			typeInto(m, strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "keys"), ""))
			m.resize(rapid.IntRange(1, 60).Draw(t, "width"), rapid.IntRange(2, 30).Draw(t, "height"))
			drawn := m.draw()
			if strings.Count(drawn, "\n") >= m.height || strings.Contains(drawn, "\x1b[7m") != (len(m.matches) > 0) {
				t.Fatalf("drew %q", drawn)
			}
			for line := range strings.SplitSeq(strings.ReplaceAll(ours.ReplaceAllString(drawn, ""), "\n", ""), "\r") {
				if uniseg.StringWidth(line) >= m.width || strings.ContainsAny(line, "\x1b\u009b") {
					t.Fatalf("drew the line %q", line)
				}
			}
		}
	})
}
