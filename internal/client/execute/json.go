package execute

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
	"github.com/ssm-proxy/ssm-proxy/internal/client/report"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

var errTruncated = &hint.Error{
	Problem: fmt.Sprintf("the output is cut off at %d MiB", maxCaptured>>20),
	Hint:    "Without --json there is no limit.",
}

// record is one machine's element of the JSON, but for the output, which is too large to encode at once.
type record struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Account string `json:"account"`
	Region  string `json:"region"`
	User    string `json:"user"`

	Status   each.Outcome `json:"status"`
	ExitCode *int         `json:"exit_code"`
	Signal   string       `json:"signal"`
	Error    string       `json:"error"`
	Seconds  float64      `json:"seconds"`
}

// An outlet writes a text with nothing in between, and keeps any failure.
type outlet interface {
	WriteFrom(produce func(io.Writer) error) error
}

// jsonReport writes an array, an element at a time, so that it keeps nothing of a finished job.
type jsonReport struct {
	out   outlet
	begun bool // guarded by the console's lock
}

func (r *jsonReport) begin() hostOutput { return &hostRecord{report: r} }

// end relies on there having been a job, as there always is. The outlet keeps any failure.
func (r *jsonReport) end() {
	_ = r.out.WriteFrom(func(to io.Writer) error {
		_, err := io.WriteString(to, "\n]\n")
		return err
	})
}

type hostRecord struct {
	report         *jsonReport
	stdout, stderr capture
}

func (h *hostRecord) streams(*each.Result) (stdout, stderr io.Writer, _ error) {
	return &h.stdout, &h.stderr, nil
}

func (h *hostRecord) finish(res *each.Result, took time.Duration) {
	defer h.stdout.discard()
	defer h.stderr.discard()
	if h.truncated() {
		noteLoss(res, errTruncated)
	}
	element := record{
		ID:       res.To.ID,
		Name:     res.To.Name,
		Account:  res.To.Account,
		Region:   res.To.Region,
		User:     res.User,
		Status:   res.Outcome,
		ExitCode: res.ExitCode,
		Signal:   res.Signal,
		Seconds:  float64(took.Milliseconds()) / 1000,
	}
	if res.Err != nil {
		element.Error = report.Explain(res.Err).Problem
	}
	_ = h.report.out.WriteFrom(func(to io.Writer) error { return h.write(to, element) }) // The outlet keeps any failure.
}

func (h *hostRecord) truncated() bool { return h.stdout.truncated || h.stderr.truncated }

// pieceSize is how much output is encoded at a time.
const pieceSize = 64 << 10

// write leaves the errors of writing to the bufio.Writer, which keeps the first.
func (h *hostRecord) write(to io.Writer, element record) error {
	out := bufio.NewWriterSize(to, pieceSize)
	separator := ","
	if !h.report.begun {
		separator = "["
	}
	h.report.begun = true
	_, _ = fmt.Fprintf(out, "%s\n{%s", separator, encodeInside(element))

	var binary []string
	streams := map[string]*capture{"stdout": &h.stdout, "stderr": &h.stderr}
	for _, name := range []string{"stdout", "stderr"} {
		_, _ = fmt.Fprintf(out, `,"%s":"`, name)
		exact, err := writeText(out, streams[name].content())
		if err != nil {
			return err
		}
		_ = out.WriteByte('"')
		if !exact {
			binary = append(binary, name)
		}
	}
	for _, name := range binary {
		_, _ = fmt.Fprintf(out, `,"%s_base64":"`, name)
		encoder := base64.NewEncoder(base64.StdEncoding, out)
		if _, err := io.Copy(encoder, streams[name].content()); err != nil {
			return err
		}
		_ = encoder.Close()
		_ = out.WriteByte('"')
	}
	_, _ = fmt.Fprintf(out, `,"truncated":%t}`, h.truncated())
	return out.Flush()
}

// writeText writes the inside of a JSON string, and reports whether that holds the bytes exactly.
func writeText(to io.Writer, from io.Reader) (exact bool, _ error) {
	pieces := bufio.NewScanner(from)
	pieces.Buffer(make([]byte, pieceSize), pieceSize)
	pieces.Split(wholeRunes)
	exact = true
	for pieces.Scan() {
		exact = exact && utf8.Valid(pieces.Bytes())
		if _, err := to.Write(encodeInside(pieces.Text())); err != nil {
			return false, err
		}
	}
	return exact, pieces.Err()
}

// wholeRunes is a [bufio.SplitFunc] that takes all but a character that is cut short.
func wholeRunes(data []byte, atEOF bool) (advance int, token []byte, _ error) {
	end := len(data)
	for i := max(0, end-utf8.UTFMax); i < end && !atEOF; i++ {
		if !utf8.FullRune(data[i:]) {
			end = i
		}
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// encodeInside returns the JSON of a string or a struct, without its quotes or braces.
func encodeInside[T string | record](value T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // Every value of these types can be encoded.
	return text.Bytes()[1 : text.Len()-len("}\n")]
}
