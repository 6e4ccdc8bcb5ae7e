package picker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	maxVisibleRows = 12
	// maxQuery is longer than any tag, and bounds the work that a paste can cause.
	maxQuery = 512
	// linesAroundRows are the query, the heading and the details.
	linesAroundRows = 3
)

// A Choice is a row of the picker. Its texts must be printable.
type Choice struct {
	Row string
	// Name is not shown. It decides the order of the matches.
	Name string
	// Details are searched as well, and shown for the selected row.
	Details string
}

// menu is the picker's state. It does no I/O.
type menu struct {
	heading  string
	choices  []Choice
	searched []string // Each choice's text, in lower case.

	query []rune
	caret int // An index of query.

	matches  []int // Indexes of choices.
	selected int   // An index of matches, as is top.
	top      int

	width, height int
}

func newMenu(heading string, choices []Choice) *menu {
	m := &menu{heading: heading, choices: choices}
	for _, choice := range choices {
		m.searched = append(m.searched, strings.ToLower(choice.Row+" "+choice.Details))
	}
	m.resize(0, 0)
	m.search()
	return m
}

// resize assumes the usual size for a terminal that reports none.
func (m *menu) resize(width, height int) {
	if width <= 0 || height <= 0 {
		width, height = 80, 24
	}
	m.width, m.height = width, height
}

func (m *menu) pageSize() int { return max(1, min(maxVisibleRows, m.height-linesAroundRows)) }

// search keeps the choices that hold every word of the query. Those whose name holds more of the words
// come first, since a short word such as db also occurs in other rows' ids.
func (m *menu) search() {
	words := strings.Fields(strings.ToLower(string(m.query)))
	m.matches = nil
	m.selected = 0
	for n, text := range m.searched {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			m.matches = append(m.matches, n)
		}
	}
	scores := make([]int, len(m.choices))
	for _, n := range m.matches {
		scores[n] = nameScore(strings.ToLower(m.choices[n].Name), words)
	}
	slices.SortStableFunc(m.matches, func(a, b int) int { return scores[b] - scores[a] })
}

// nameScore counts the words that a name holds, and a word that is the whole name twice.
func nameScore(name string, words []string) int {
	score := 0
	for _, word := range words {
		switch {
		case name == word:
			score += 2
		case strings.Contains(name, word):
			score++
		}
	}
	return score
}

// press applies a key that moves or edits.
func (m *menu) press(k key) {
	switch k.action {
	case rowUp:
		m.selectRow(m.selected - 1)
	case rowDown:
		m.selectRow(m.selected + 1)
	case pageUp:
		m.selectRow(m.selected - m.pageSize())
	case pageDown:
		m.selectRow(m.selected + m.pageSize())
	case firstRow:
		m.selectRow(0)
	case lastRow:
		m.selectRow(len(m.matches))
	case left:
		m.caret = max(0, m.caret-1)
	case right:
		m.caret = min(len(m.query), m.caret+1)
	case wordLeft:
		m.caret = m.wordStart()
	case wordRight:
		m.caret = m.wordEnd()
	case lineStart:
		m.caret = 0
	case lineEnd:
		m.caret = len(m.query)
	case insert:
		m.replace(m.caret, m.caret, k.text)
	case deleteLeft:
		m.replace(max(0, m.caret-1), m.caret, "")
	case deleteRight, deleteOrCancel:
		m.replace(m.caret, min(len(m.query), m.caret+1), "")
	case deleteWord:
		m.replace(m.wordStart(), m.caret, "")
	case deleteToStart:
		m.replace(0, m.caret, "")
	case deleteToEnd:
		m.replace(m.caret, len(m.query), "")
	default:
	}
}

func (m *menu) selectRow(n int) { m.selected = max(0, min(n, len(m.matches)-1)) }

// replace leaves the selection alone if the query does not change.
func (m *menu) replace(from, to int, text string) {
	added := []rune(text)
	added = added[:min(len(added), maxQuery-len(m.query))]
	if from == to && len(added) == 0 {
		return
	}
	m.query = slices.Replace(m.query, from, to, added...)
	m.caret = from + len(added)
	m.search()
}

func (m *menu) wordStart() int {
	at := m.caret
	for at > 0 && m.query[at-1] == ' ' {
		at--
	}
	for at > 0 && m.query[at-1] != ' ' {
		at--
	}
	return at
}

func (m *menu) wordEnd() int {
	at := m.caret
	for at < len(m.query) && m.query[at] == ' ' {
		at++
	}
	for at < len(m.query) && m.query[at] != ' ' {
		at++
	}
	return at
}

// draw starts on the query's line, and leaves the cursor there.
// No line may wrap, as it counts lines to move back up.
func (m *menu) draw() string {
	beforeCaret, afterCaret := m.prompt()
	lines := []string{m.clip(beforeCaret + afterCaret)}
	roomy := m.height > linesAroundRows
	if roomy {
		lines = append(lines, m.clip("  "+m.heading))
	}
	m.top = max(min(m.top, m.selected, len(m.matches)-m.pageSize()), m.selected-m.pageSize()+1, 0)
	for n := m.top; n < min(m.top+m.pageSize(), len(m.matches)); n++ {
		row := m.choices[m.matches[n]].Row
		if n == m.selected {
			lines = append(lines, "\x1b[7m"+m.clip("> "+row)+"\x1b[0m")
		} else {
			lines = append(lines, m.clip("  "+row))
		}
	}
	if roomy && len(m.matches) > 0 {
		lines = append(lines, "\x1b[2m"+m.clip("  "+m.choices[m.matches[m.selected]].Details)+"\x1b[0m")
	}
	return eraseBelow + strings.Join(lines, "\r\n") + strings.Repeat("\x1b[A", len(lines)-1) + "\r" + beforeCaret
}

// prompt drops the start of a line that is too long, so that the caret stays in sight.
func (m *menu) prompt() (beforeCaret, afterCaret string) {
	beforeCaret = fmt.Sprintf("Search (%d of %d): %s", len(m.matches), len(m.choices), string(m.query[:m.caret]))
	for excess := uniseg.StringWidth(beforeCaret) - m.width + 1; excess > 0 && beforeCaret != ""; {
		_, rest, width, _ := uniseg.FirstGraphemeClusterInString(beforeCaret, -1)
		beforeCaret = rest
		excess -= width
	}
	return beforeCaret, string(m.query[m.caret:])
}

// clip leaves the last column free, since some terminals wrap as soon as it is filled.
func (m *menu) clip(line string) string {
	used := 0
	for characters := uniseg.NewGraphemes(line); characters.Next(); {
		used += characters.Width()
		if used >= m.width {
			start, _ := characters.Positions()
			return line[:start]
		}
	}
	return line
}
