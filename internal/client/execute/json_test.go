package execute

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/client/each"
)

// wholeRecord is an element as the JSON library would write it in one piece.
type wholeRecord struct {
	record
	Stdout       string `json:"stdout"`
	Stderr       string `json:"stderr"`
	StdoutBase64 []byte `json:"stdout_base64,omitempty"`
	StderrBase64 []byte `json:"stderr_base64,omitempty"`
	Truncated    bool   `json:"truncated"`
}

type plainOutlet struct{ io.Writer }

func (o plainOutlet) WriteFrom(produce func(io.Writer) error) error { return produce(o) }

// jsonOf reports one command's output, which arrives in pieces of an odd size.
func jsonOf(t *testing.T, res *each.Result, stdout, stderr []byte) []byte {
	var text bytes.Buffer
	report := &jsonReport{out: plainOutlet{&text}}
	output := report.begin()
	toStdout, toStderr, _ := output.streams(res)
	for stream, content := range map[io.Writer][]byte{toStdout: stdout, toStderr: stderr} {
		for piece := range slices.Chunk(content, 30_001) {
			if n, err := stream.Write(piece); n != len(piece) || err != nil {
				t.Fatalf("wrote %d: %v", n, err)
			}
		}
	}
	output.finish(res, 0)
	report.end()
	return text.Bytes()
}

func TestOutputPastTheJSONLimitIsNoSuccess(t *testing.T) {
	for size, want := range map[int]each.Outcome{maxCaptured: each.Succeeded, maxCaptured + 1: each.Unknown} {
		res := each.Result{Outcome: each.Succeeded}
		text := jsonOf(t, &res, bytes.Repeat([]byte("x"), size), nil)
		// Decoding the run of x would take seconds under the race detector.
		start, end := bytes.Index(text, []byte("xx")), bytes.LastIndexByte(text, 'x')+1
		var records []wholeRecord
		if err := json.Unmarshal(slices.Concat(text[:start], text[end:]), &records); err != nil {
			t.Fatal(err)
		}
		got := records[0]
		if res.Outcome != want || got.Status != want || got.Truncated != (size > maxCaptured) || end-start != maxCaptured {
			t.Errorf("%d bytes gave %s with %d, truncated %v", size, got.Status, end-start, got.Truncated)
		}
	}
}

func TestJSONInPiecesIsWhatTheLibraryWritesAtOnce(t *testing.T) {
	const mixed = "é€😀\u2028<\"\\\x00\n."
	text := []byte(strings.Repeat(mixed, 3*spillSize/len(mixed)))
	noise := make([]byte, spillSize+pieceSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	cutShort := append(bytes.Repeat([]byte("x"), pieceSize-1), "😀"[:3]...)
	scratch := t.TempDir()
	for _, folder := range []string{scratch, filepath.Join(scratch, "missing")} {
		t.Setenv("TMPDIR", folder)
		for i, want := range []wholeRecord{
			{},
			{Stdout: string(text), Stderr: string(noise), StderrBase64: noise},
			{Stdout: string(cutShort), StdoutBase64: cutShort, Stderr: "\xff", StderrBase64: []byte{0xff}},
		} {
			var whole bytes.Buffer
			encoder := json.NewEncoder(&whole)
			encoder.SetEscapeHTML(false)
			if err := encoder.Encode(want); err != nil {
				t.Fatal(err)
			}
			got := jsonOf(t, &each.Result{}, []byte(want.Stdout), []byte(want.Stderr))
			if string(got) != "[\n"+whole.String()+"]\n" {
				t.Errorf("with temporary files in %s, record %d differs: %.300q", folder, i, got)
			}
		}
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

func TestACaptureKeepsInMemoryOnlyWhatItsFileDoesNotTake(t *testing.T) {
	var c capture
	defer c.discard()
	first, second := bytes.Repeat([]byte("a"), spillSize), bytes.Repeat([]byte("b"), spillSize)
	_, _ = c.Write(first)
	if len(c.tail) > 0 {
		t.Fatalf("%d bytes are in memory", len(c.tail))
	}
	// A file that is open only for reading stands for a full disk.
	path := filepath.Join(t.TempDir(), "full")
	if err := os.WriteFile(path, first, 0o600); err != nil {
		t.Fatal(err)
	}
	full, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	c.file.Discard()
	c.file.File = full
	_, _ = c.Write(second)
	if got, err := io.ReadAll(c.content()); err != nil || !bytes.Equal(got, slices.Concat(first, second)) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}
