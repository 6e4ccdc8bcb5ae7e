package execute

import (
	"bytes"
	"cmp"
	"io"
	"unicode"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A reporter is a way to show the commands' output.
type reporter interface {
	// begin is called for each job, from any goroutine.
	begin() hostOutput
	end()
}

// hostOutput is one job's part of a report.
type hostOutput interface {
	// streams is called only if the job gets as far as its command.
	streams(label string) (stdout, stderr io.Writer)
	// finish amends the result if it cannot show all of the output.
	finish(*result)
}

// lineReport prints each line as it comes, behind its host's label.
type lineReport struct{ console *console }

func (r lineReport) begin() hostOutput {
	return &hostLines{stdout: labeller{out: r.console.stdout}, stderr: labeller{out: r.console.stderr}}
}

func (lineReport) end() {}

type hostLines struct{ stdout, stderr labeller }

func (h *hostLines) streams(label string) (stdout, stderr io.Writer) {
	h.stdout.label = label
	h.stderr.label = label
	return &h.stdout, &h.stderr
}

func (h *hostLines) finish(res *result) {
	err := cmp.Or(h.stdout.flush(), h.stderr.flush())
	if err != nil && res.outcome == succeeded {
		res.outcome = unknown
		res.err = err
	}
}

// maxLineSize bounds what is held back while a line's end is awaited.
const maxLineSize = 1 << 20

// A labeller writes whole lines, as "LABEL: text". The rest of one that is too long follows as "LABEL+ text".
type labeller struct {
	out   *outlet
	label string

	line      []byte // so far
	continued bool   // line is the rest of one that was too long
}

func (l *labeller) Write(p []byte) (int, error) {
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

// flush writes a last line that has no end.
func (l *labeller) flush() error {
	if len(l.line) == 0 {
		return nil
	}
	return l.out.write(l.take(nil, len(l.line)))
}

// take moves the first bytes of the line to the end of text, as a labelled line.
func (l *labeller) take(text []byte, size int) []byte {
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
