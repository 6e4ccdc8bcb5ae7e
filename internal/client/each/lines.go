package each

import (
	"bytes"
	"unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// maxLineSize bounds what is held back while a line's end is awaited.
const maxLineSize = 1 << 20

// A Labeller writes whole lines, as "LABEL: text". The rest of one that is too long follows as "LABEL+ text".
type Labeller struct {
	out   *Outlet
	label string

	line      []byte // so far
	continued bool   // line is the rest of one that was too long
}

// Labelled returns a writer of one machine's lines.
func (o *Outlet) Labelled(label string) *Labeller { return &Labeller{out: o, label: label} }

func (l *Labeller) Write(p []byte) (int, error) {
	var text []byte
	for piece := range bytes.Lines(p) {
		piece, ended := bytes.CutSuffix(piece, []byte("\n"))
		l.line = append(l.line, piece...)
		for len(l.line) > maxLineSize {
			text = l.take(text, maxLineSize)
			l.continued = true
		}
		if ended {
			text = l.take(text, len(l.line))
			l.continued = false
		}
	}
	if err := l.out.write(text); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush writes a last line that has no end.
func (l *Labeller) Flush() error {
	if len(l.line) == 0 {
		return nil
	}
	return l.out.write(l.take(nil, len(l.line)))
}

// take moves the first bytes of the line to the end of text, as a labelled line.
func (l *Labeller) take(text []byte, size int) []byte {
	mark := ": "
	if l.continued {
		mark = "+ "
	}
	text = append(text, l.label...)
	text = append(text, mark...)
	if l.out.isTerminal {
		text = appendVisible(text, l.line[:size])
	} else {
		text = append(text, l.line[:size]...)
	}
	l.line = append(l.line[:0], l.line[size:]...)
	return append(text, '\n')
}

// appendVisible escapes what a terminal would act on, so that no host can overwrite a label.
func appendVisible(text, line []byte) []byte {
	line = bytes.TrimSuffix(line, []byte("\r")) // Windows ends its lines so.
	unsafe := func(r rune) bool { return unicode.IsControl(r) && r != '\t' }
	return append(text, safetext.EscapeBytes(string(line), unsafe)...)
}
