package recording

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
)

// maxLine is well over the longest line that the gateway writes, which is a header with a command.
const maxLine = 4 << 20

// Lines is a writer that cuts a stored cast into its lines of JSON, and leaves out any that is torn or damaged, since
// a player would stop there. The first that it passes on is always a header.
type Lines struct {
	Visit func(line []byte) error
	// CaughtUp, if it is set, is called each time that [Reader.Follow] has read all that there is.
	CaughtUp func() error

	line      []byte
	hasHeader bool
	skipped   int
	pastSeal  bool
	// skims leaves it to Visit to check that an event is JSON, which takes longer than all the rest of reading it.
	skims bool
}

// PastSeal reports whether the latest line lies beyond what the recording's seal covers.
func (w *Lines) PastSeal() bool { return w.pastSeal }

func (w *Lines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if len(w.line) <= maxLine {
			w.line = append(w.line, piece...)
		}
		if !bytes.HasSuffix(piece, []byte("\n")) {
			break
		}
		line := w.line
		w.line = w.line[:0]
		if isSkimmed := w.skims && line[0] == '[' && line[len(line)-1] == '\n'; !isSkimmed && !json.Valid(line) {
			w.skipped++
			continue
		}
		w.hasHeader = w.hasHeader || line[0] == '{'
		if err := w.ensureHeader(); err != nil {
			return 0, err
		}
		if err := w.Visit(line); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// ensureHeader stands in for a header that was lost.
func (w *Lines) ensureHeader() error {
	if w.hasHeader {
		return nil
	}
	w.hasHeader = true
	return w.Visit(fmt.Appendf(nil, `{"version":2,"width":%d,"height":%d}`+"\n", defaultWidth, defaultHeight))
}

// End returns a warning if any line was left out.
func (w *Lines) End() (warnings []string, _ error) {
	if len(w.line) > 0 {
		w.skipped++
	}
	if w.skipped > 0 {
		warnings = append(warnings, fmt.Sprintf("lines that were torn or damaged are left out: %d", w.skipped))
	}
	return warnings, w.ensureHeader()
}

// Playable returns Lines that write a cast for a player.
func Playable(to io.Writer) *Lines {
	return &Lines{Visit: func(line []byte) error {
		_, err := to.Write(line)
		return err
	}}
}

// An event is a line of a cast after its header.
type event struct {
	seconds    float64
	code, data string
}

// parseEvent is false for a header.
func parseEvent(line []byte) (e event, ok bool) {
	ok = line[0] == '[' && json.Unmarshal(line, &[3]any{&e.seconds, &e.code, &e.data}) == nil
	return e, ok
}
