package recording

import (
	"io"
	"strconv"
	"strings"
	"unicode"
)

// An escapes parser takes a terminal's output apart, however it is cut into events (ECMA-48).
type escapes struct {
	state      escapeState
	parameters []byte
	length     int // of a control string so far
}

type escapeState int

const (
	inText escapeState = iota
	inEscape
	inIntermediate // after ESC and a character such as (
	inSequence     // after CSI
	inString       // a title, or another control string
)

const (
	maxParameters = 64
	// maxString keeps a string that never ends from hiding the rest of a session.
	maxString = 4096
)

// A screen gets what the parser finds. It drops control strings and all other escapes.
type screen interface {
	print(r rune)
	control(r rune)
	sequence(parameters string, final rune)
}

func (p *escapes) feed(text string, to screen) {
	for _, r := range text {
		switch {
		case r == '\x1b':
			p.state = inEscape
		case p.state == inText && !unicode.IsControl(r):
			to.print(r)
		case p.state == inString:
			if p.length++; r == '\a' || r == '\n' || r == '\u009c' || p.length > maxString {
				p.state = inText
			}
		case unicode.IsControl(r):
			to.control(r)
		case p.state == inEscape && r == '[':
			p.state, p.parameters = inSequence, p.parameters[:0]
		case p.state == inEscape && strings.ContainsRune("]PX^_k", r):
			p.state, p.length = inString, 0
		case p.state != inSequence && r < '0':
			p.state = inIntermediate
		case p.state != inSequence:
			p.state = inText
		case r < '@' && len(p.parameters) < maxParameters:
			p.parameters = append(p.parameters, byte(r))
		default:
			p.state = inText
			to.sequence(string(p.parameters), r)
		}
	}
}

// count returns a sequence's one number, or a default.
func count(parameters string, otherwise int) int {
	if n, err := strconv.ParseUint(parameters, 10, 16); err == nil && n > 0 {
		return int(n)
	}
	return otherwise
}

// Watchable returns Lines that show a cast's output on a terminal. The output is hostile, so only what draws is
// passed on: nothing that sets the clipboard or the title, changes a mode, or makes the terminal answer.
func Watchable(to io.Writer) *Lines {
	var parser escapes
	return &Lines{Visit: func(line []byte) error {
		e, ok := parseEvent(line)
		if !ok || e.code != codeOutput {
			return nil
		}
		var shown drawing
		parser.feed(e.data, &shown)
		_, err := io.WriteString(to, shown.String())
		return err
	}}
}

type drawing struct{ strings.Builder }

func (d *drawing) print(r rune) { d.WriteRune(r) }

func (d *drawing) control(r rune) {
	if strings.ContainsRune("\b\t\n\r", r) {
		d.WriteRune(r)
	}
}

func (d *drawing) sequence(parameters string, final rune) {
	if strings.ContainsRune("@ABCDEFGHJKLMPSTXdfm", final) && strings.Trim(parameters, "0123456789;:") == "" {
		d.WriteString("\x1b[" + parameters + string(final))
	}
}
