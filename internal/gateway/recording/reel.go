package recording

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A Reel is as much of a cast as a browser can load at once. Most casts are one reel.
type Reel struct {
	Number int  `json:"number"` // from 0
	IsLast bool `json:"is_last"`
	// Start is the second at which its first event comes. It is 0 in the first reel.
	Start float64 `json:"start"`
	Screen
	// Events are its output and its resizes.
	Events []json.RawMessage `json:"events"`
}

// A Screen is about what a terminal shows at some moment: its size, and the last of the output that led there.
type Screen struct {
	Columns int    `json:"columns"`
	Rows    int    `json:"rows"`
	Output  string `json:"output"`
}

const (
	// ReelSize is where a reel ends, with the line that passes it.
	ReelSize = 2 << 20
	// leadIn is how much of a cast stands for all that came before.
	leadIn = 128 << 10
)

// A recording is hostile, and a player sets memory aside for each cell.
const (
	maxColumns = 1000
	maxRows    = 500
)

func (s *Screen) resize(columns, rows int) {
	if columns > 0 && rows > 0 {
		s.Columns, s.Rows = min(max(columns, 2), maxColumns), min(rows, maxRows)
	}
}

// A tail keeps the end of a cast's output, at little cost for each line.
type tail struct {
	size         Screen
	older, newer []byte
}

func newTail() *tail { return &tail{size: Screen{Columns: defaultWidth, Rows: defaultHeight}} }

// peek reads the start of a line as the gateway writes it. The code is 0 for a header.
func peek(line []byte) (seconds float64, code byte) {
	start, rest, isEvent := bytes.Cut(line[:min(len(line), 40)], []byte(`, "`))
	if !isEvent || line[0] != '[' || len(rest) == 0 {
		return 0, 0
	}
	seconds, _ = strconv.ParseFloat(string(start[1:]), 64)
	return seconds, rest[0]
}

// note follows the terminal's size, and returns a line's time and code.
func (t *tail) note(line []byte) (seconds float64, code byte) {
	var header Header
	if line[0] == '{' && json.Unmarshal(line, &header) == nil {
		t.size.resize(int(header.Width), int(header.Height))
	}
	if seconds, code = peek(line); code == codeResize[0] {
		var columns, rows int
		e, _ := parseEvent(line)
		_, _ = fmt.Sscanf(e.data, "%dx%d", &columns, &rows)
		t.size.resize(columns, rows)
	}
	return seconds, code
}

func (t *tail) keep(line []byte) {
	if len(t.newer) >= leadIn {
		t.older, t.newer = t.newer, t.older[:0]
	}
	t.newer = append(t.newer, line...)
}

// take returns the output that has been kept, and forgets it.
func (t *tail) take() Screen {
	var output strings.Builder
	for _, lines := range [][]byte{t.older, t.newer} {
		for line := range bytes.Lines(lines) {
			e, _ := parseEvent(line)
			output.WriteString(e.data)
		}
	}
	t.older, t.newer = t.older[:0], t.newer[:0]
	return Screen{t.size.Columns, t.size.Rows, output.String()}
}

var errReelIsFull = errors.New("the reel is full")

// Reel returns the reel with a number or, if that is negative, the one that has a second. Past the end, that is the
// last. It reads only as far as it must, so only the last reel comes with any [signed.Fault].
func (r *Reader) Reel(ctx context.Context, id string, number int, second float64) (Reel, error) {
	var reel Reel
	before, sizes := newTail(), newTail()
	var content []byte // the lines of the reel
	lines := &Lines{skims: true, Visit: func(line []byte) error {
		seconds, code := sizes.note(line)
		isShown := code == codeOutput[0] || code == codeResize[0]
		switch {
		case line[0] == '{':
			before.size = sizes.size
			return nil
		case !isShown:
			return nil
		case len(content) < ReelSize:
		case !json.Valid(line):
			return nil
		case reel.Number == number, number < 0 && seconds > second:
			return errReelIsFull
		default:
			for earlier := range bytes.Lines(content) {
				if _, code := before.note(earlier); code == codeOutput[0] {
					before.keep(earlier)
				}
			}
			reel.Number, reel.Start, content = reel.Number+1, seconds, content[:0]
		}
		if code == codeResize[0] {
			line = fmt.Appendf(nil, "[%f, %q, \"%dx%d\"]\n", seconds, codeResize, sizes.size.Columns, sizes.size.Rows)
		}
		content = append(content, line...)
		return nil
	}}
	const readAhead = 8
	_, err := r.read(ctx, id, lines, readAhead)
	if reel.IsLast = !errors.Is(err, errReelIsFull); !reel.IsLast {
		err = nil
	}
	reel.Screen, reel.Events = before.take(), []json.RawMessage{}
	for line := range bytes.Lines(content) {
		if json.Valid(line) {
			reel.Events = append(reel.Events, line)
		}
	}
	return reel, err
}

// Watching returns Lines for [Reader.Follow] that show a cast as it is now, and then each change. Of much output at
// once, they show only the end.
func Watching(show func(Screen) error) *Lines {
	t, hasCaughtUp := newTail(), false
	flush := func() error {
		if hasCaughtUp && len(t.newer) == 0 {
			return nil
		}
		hasCaughtUp = true
		return show(t.take())
	}
	return &Lines{CaughtUp: flush, Visit: func(line []byte) error {
		if _, code := peek(line); code == codeResize[0] && hasCaughtUp {
			if err := flush(); err != nil {
				return err
			}
		}
		if _, code := t.note(line); code == codeOutput[0] {
			t.keep(line)
		}
		return nil
	}}
}
