package recording

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Export writes a recording as one cast that a player can read. The name is an id, a connection
// with one recording, or a place from the audit log. The warnings say what the cast may lack.
func (a *Archive) Export(ctx context.Context, name string, to io.Writer) (warnings []string, _ error) {
	sources, unseen, err := a.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if unseen != nil {
		warnings = append(warnings, "not every place could be searched: "+unseen.Error())
	}
	sources = inOrder(sources)
	buffered := bufio.NewWriter(to)
	cast := &castWriter{to: buffered}
	previous := 0
	for _, s := range sources {
		if s.number != previous+1 {
			warnings = append(warnings, fmt.Sprintf("it has a gap before part %d, which may be in a replica's spool", s.number))
			cast.skipTornLine()
		}
		previous = s.number
		if err := a.copySource(ctx, cast, s); err != nil {
			return warnings, errors.Join(fmt.Errorf("cannot read part %d of %s: %w", s.number, s.id, err), buffered.Flush())
		}
	}
	cast.skipTornLine()
	cast.ensureHeader()
	if cast.skipped > 0 {
		warnings = append(warnings, fmt.Sprintf("lines that were torn or damaged are left out: %d", cast.skipped))
	}
	if !sources[len(sources)-1].last {
		warnings = append(warnings, "it has no end: the session is running, its end is not uploaded yet, or it was cut short")
	}
	return warnings, buffered.Flush()
}

// inOrder keeps the first source of each part. A whole cast needs no other.
func inOrder(sources []source) []source {
	if i := slices.IndexFunc(sources, func(s source) bool { return s.whole }); i >= 0 {
		return sources[i : i+1]
	}
	slices.SortStableFunc(sources, func(a, b source) int { return cmp.Compare(a.number, b.number) })
	return slices.CompactFunc(sources, func(a, b source) bool { return a.number == b.number })
}

func (a *Archive) copySource(ctx context.Context, to io.Writer, s source) error {
	file, err := s.open()
	if errors.Is(err, errMoved) {
		if uploaded, missing := a.objects.Open(ctx, s.key()); missing == nil {
			return unpack(to, uploaded)
		}
	}
	if err != nil {
		return err
	}
	if s.packed {
		return unpack(to, file)
	}
	defer func() { _ = file.Close() }()
	_, err = io.Copy(to, file)
	return err
}

// unpack closes the file.
func unpack(to io.Writer, file io.ReadCloser) error {
	defer func() { _ = file.Close() }()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, plain)
	return err
}

// maxLine is well over the longest line that the gateway writes, which is a header with a command.
const maxLine = 4 << 20

// A castWriter passes on only whole lines of JSON, since a player stops at any other. Its
// bufio.Writer keeps the first error.
type castWriter struct {
	to        *bufio.Writer
	line      []byte
	hasHeader bool
	skipped   int
}

func (w *castWriter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		if len(w.line) <= maxLine {
			w.line = append(w.line, piece...)
		}
		if !bytes.HasSuffix(piece, []byte("\n")) {
			break
		}
		if !json.Valid(w.line) {
			w.skipTornLine()
			continue
		}
		w.hasHeader = w.hasHeader || w.line[0] == '{'
		w.ensureHeader()
		if _, err := w.to.Write(w.line); err != nil {
			return 0, err
		}
		w.line = w.line[:0]
	}
	return len(p), nil
}

func (w *castWriter) skipTornLine() {
	if len(w.line) > 0 {
		w.skipped++
	}
	w.line = w.line[:0]
}

// ensureHeader stands in for a header that was lost.
func (w *castWriter) ensureHeader() {
	if !w.hasHeader {
		_, _ = fmt.Fprintf(w.to, `{"version":2,"width":%d,"height":%d}`+"\n", defaultWidth, defaultHeight)
	}
	w.hasHeader = true
}
