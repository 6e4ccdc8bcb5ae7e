package recording

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A Hit is a line of a recording that has some text.
type Hit struct {
	// Second is when the text began to appear.
	Second  float64
	Line    string // or a part of it
	IsInput bool
}

// MaxSearchText is the most characters that a search may be for.
const MaxSearchText = 512

// Searching returns Lines that look for text, in any case. They follow the cursor within a line, so they find what
// was typed a key at a time, corrected, or coloured, and what was erased again. Call end after the last write.
func Searching(text string, onHeader func(Header) error, onHit func(Hit)) (_ *Lines, end func()) {
	wanted := []rune(strings.Map(unicode.ToLower, text))
	output := &line{wanted: wanted, onHit: onHit, width: defaultWidth}
	input := &line{wanted: wanted, onHit: onHit, isInput: true, width: maxCells}
	lines := &Lines{Visit: func(content []byte) error {
		e, isEvent := parseEvent(content)
		switch {
		case !isEvent:
			var header Header
			_ = json.Unmarshal(content, &header)
			output.resize(int(header.Width))
			return onHeader(header)
		case e.code == codeOutput:
			output.feed(e)
		case e.code == codeInput:
			input.feed(e)
		case e.code == codeResize:
			var width int
			_, _ = fmt.Sscanf(e.data, "%dx", &width)
			output.resize(width)
		}
		return nil
	}}
	return lines, func() {
		output.end()
		input.end()
	}
}

// maxCells bounds a line, and so the cost of each edit to it. A longer one keeps enough of its end for any match.
const maxCells = 4 * MaxSearchText

// A line is the one that a terminal's cursor is on, which may wrap over several rows.
type line struct {
	wanted  []rune
	onHit   func(Hit)
	isInput bool
	parser  escapes
	width   int
	now     float64

	cells   []cell
	cursor  int
	dropped int  // cells that the line has lost from its start
	grown   bool // it has characters that have not been searched
	from    int  // the first of those
	hit     bool // each line is reported once
}

type cell struct {
	shown, folded rune
	second        float64
}

func (l *line) resize(width int) {
	if width > 0 {
		l.width = width
	}
}

func (l *line) feed(e event) {
	l.now = e.seconds
	l.parser.feed(e.data, l)
}

// touch notes that the line is about to change at the cursor.
func (l *line) touch() {
	if !l.grown || l.cursor < l.from {
		l.grown, l.from = true, l.cursor
	}
}

func (l *line) print(r rune) {
	if len(l.cells) >= maxCells && l.cursor >= len(l.cells) {
		l.search()
		lost := len(l.cells) - (len(l.wanted) - 1)
		l.cells, l.cursor, l.dropped = slices.Delete(l.cells, 0, lost), len(l.wanted)-1, l.dropped+lost
		l.hit = false
	}
	l.touch()
	next := cell{r, unicode.ToLower(r), l.now}
	if l.cursor < len(l.cells) {
		if l.cells[l.cursor].shown != r { // A line that is drawn again keeps its times.
			l.cells[l.cursor] = next
		}
	} else {
		for len(l.cells) < l.cursor {
			l.cells = append(l.cells, cell{' ', ' ', l.now})
		}
		l.cells = append(l.cells, next)
	}
	l.cursor++
}

// move searches first, since what is there may be overwritten next.
func (l *line) move(to int) {
	l.search()
	l.cursor = min(max(to, 0), maxCells)
}

func (l *line) rowStart() int { return l.cursor - (l.dropped+l.cursor)%l.width }

func (l *line) control(r rune) {
	switch {
	case r == '\n', r == '\r' && l.isInput:
		l.end()
	case r == '\t':
		l.print(' ')
	case r == '\r':
		l.move(l.rowStart())
	case l.isInput && (r == '\x7f' || r == '\b'):
		l.move(l.cursor - 1)
		l.erase(len(l.cells))
	case r == '\b':
		l.move(l.cursor - 1)
	}
}

func (l *line) erase(cells int) {
	l.search()
	if l.cursor < len(l.cells) {
		l.cells = slices.Delete(l.cells, l.cursor, min(l.cursor+cells, len(l.cells)))
		l.touch()
	}
}

func (l *line) sequence(parameters string, final rune) {
	n := count(parameters, 1)
	switch final {
	case 'C':
		l.move(l.cursor + n)
	case 'D':
		l.move(l.cursor - n)
	case 'G':
		l.move(l.rowStart() + n - 1)
	case 'A':
		if l.cursor >= n*l.width {
			l.move(l.cursor - n*l.width)
		}
	case 'K':
		if count(parameters, 0) == 0 {
			l.erase(len(l.cells))
		}
	case 'P':
		l.erase(n)
	case '@':
		if l.search(); l.cursor < len(l.cells) && len(l.cells)+n <= maxCells {
			l.cells = slices.Insert(l.cells, l.cursor, slices.Repeat([]cell{{' ', ' ', l.now}}, n)...)
		}
	case 'H', 'f', 'B', 'd':
		// Where the text goes on is not followed. Joining it finds too much, which is the lesser fault.
		l.move(len(l.cells))
	}
}

func (l *line) end() {
	l.search()
	l.cells, l.cursor, l.dropped, l.hit = l.cells[:0], 0, 0, false
}

// search looks only where the line has changed since the last search: from there to the cursor.
func (l *line) search() {
	if !l.grown || l.hit {
		l.grown = false
		return
	}
	l.grown = false
	matches := func(c cell, r rune) bool { return c.folded == r }
	for at := max(0, l.from-len(l.wanted)+1); at <= min(l.cursor, len(l.cells)-len(l.wanted)); at++ {
		if l.cells[at].folded == l.wanted[0] && slices.EqualFunc(l.cells[at:at+len(l.wanted)], l.wanted, matches) {
			l.hit = true
			l.report(at)
			return
		}
	}
}

// surroundings is how many characters a hit shows on each side.
const surroundings = 60

func (l *line) report(at int) {
	var shown strings.Builder
	for _, c := range l.cells[max(0, at-surroundings):min(len(l.cells), at+len(l.wanted)+surroundings)] {
		shown.WriteRune(c.shown)
	}
	l.onHit(Hit{Second: l.cells[at].second, Line: strings.TrimSpace(shown.String()), IsInput: l.isInput})
}
