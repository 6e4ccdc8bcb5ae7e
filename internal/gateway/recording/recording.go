// Package recording writes a session's output as asciicast v2, keeps it in the store, and reads it back.
package recording

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
	"unicode/utf8"
)

// Header is a recording's first line.
type Header struct {
	Version   int    `json:"version"`
	Width     uint32 `json:"width"`
	Height    uint32 `json:"height"`
	Timestamp int64  `json:"timestamp"`
	Title     string `json:"title"`
	Command   string `json:"command,omitempty"`
	Env       struct {
		Term string `json:"TERM,omitempty"`
	} `json:"env"`
}

// A player needs a size, even for a command that had no terminal.
const (
	defaultWidth  = 80
	defaultHeight = 24
)

// ErrFull says that a recording has reached its largest size, and that its session must end.
var ErrFull = errors.New("the session's recording has reached its largest size")

// fullNote ends a recording that is full. noteRoom is kept free for its event.
const (
	fullNote = "\r\n[ssm-gatewayd: the recording is full, and ends here]\r\n"
	noteRoom = 128
)

// Recording is one session's cast. It is safe for concurrent use.
type Recording struct {
	// Place is where it is kept: a file, or the folder or S3 prefix of its parts.
	Place     string
	start     time.Time
	mayOutrun bool

	mu        sync.Mutex // guards the rest, and each stream
	file      *castFile
	room      int64
	truncated bool
	streams   []*stream
	err       error // the first failure; nothing is written after it
}

// start writes the header. It closes the file if that fails.
func start(file *castFile, session Session, maxSize int64) (*Recording, error) {
	r := &Recording{start: time.Now(), mayOutrun: session.MayOutrun, file: file}
	header := session.Header
	header.Version = 2
	header.Timestamp = r.start.Unix()
	header.Width = cmp.Or(header.Width, defaultWidth)
	header.Height = cmp.Or(header.Height, defaultHeight)
	line, _ := json.Marshal(header) // Text and numbers always encode.
	line = append(line, '\n')
	if _, err := file.Write(line); err != nil {
		_ = file.Close()
		return nil, err
	}
	r.room = maxSize - noteRoom - int64(len(line))
	return r, nil
}

// writeEventLocked appends one line, or else the note that there is no room for it.
func (r *Recording) writeEventLocked(code string, data []byte) error {
	if r.err != nil || r.truncated || len(data) == 0 {
		return r.err
	}
	line := r.event(code, data)
	r.room -= int64(len(line))
	if r.room < 0 {
		r.truncated = true
		line = r.event(codeOutput, []byte(fullNote))
	}
	_, r.err = r.file.Write(line)
	if r.err == nil && r.truncated && !r.mayOutrun {
		r.err = ErrFull
	}
	return r.err
}

// event turns each run of bytes that are not UTF-8 into one U+FFFD, and escapes no more than JSON
// demands. Binary output would otherwise grow to several times its size.
func (r *Recording) event(code string, data []byte) []byte {
	var line bytes.Buffer
	fmt.Fprintf(&line, "[%.6f, %q, ", time.Since(r.start).Seconds(), code)
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(string(bytes.ToValidUTF8(data, []byte("\uFFFD")))) // A string always encodes.
	return append(bytes.TrimSuffix(line.Bytes(), []byte("\n")), "]\n"...)
}

// Resize records a new size of the terminal.
func (r *Recording) Resize(width, height uint32) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writeEventLocked(codeResize, fmt.Appendf(nil, "%dx%d", width, height))
}

// Stream returns a writer for one of the session's outputs.
func (r *Recording) Stream() io.Writer { return r.newStream(codeOutput) }

// Input returns a writer for the session's input, which a player does not show.
func (r *Recording) Input() io.Writer { return r.newStream(codeInput) }

// The codes of a cast's events.
const (
	codeOutput = "o"
	codeInput  = "i"
	codeResize = "r"
)

func (r *Recording) newStream(code string) io.Writer {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &stream{recording: r, code: code}
	r.streams = append(r.streams, s)
	return s
}

type stream struct {
	recording *Recording
	code      string
	partial   []byte // the start of a character, kept for the next event
}

func (s *stream) Write(p []byte) (int, error) {
	s.recording.mu.Lock()
	defer s.recording.mu.Unlock()
	data := append(s.partial, p...)
	whole := wholeLength(data)
	s.partial = append([]byte(nil), data[whole:]...)
	if err := s.recording.writeEventLocked(s.code, data[:whole]); err != nil {
		return 0, err
	}
	return len(p), nil
}

// wholeLength returns the length of data without any unfinished character at its end.
func wholeLength(data []byte) int {
	earliest := max(0, len(data)-utf8.UTFMax+1)
	for i := len(data) - 1; i >= earliest; i-- {
		if !utf8.RuneStart(data[i]) {
			continue
		}
		if utf8.FullRune(data[i:]) {
			return len(data)
		}
		return i
	}
	return len(data)
}

// Close finishes the file.
func (r *Recording) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.streams {
		_ = r.writeEventLocked(s.code, s.partial) // Any error is kept in r.err.
	}
	err := cmp.Or(r.err, r.file.Close())
	r.err = cmp.Or(r.err, os.ErrClosed) // The client may still be sending input.
	return err
}

// Digest returns the SHA-256 of the cast, once it is closed.
func (r *Recording) Digest() string { return r.file.current().SHA256 }

// Truncated reports whether the recording has reached its largest size.
func (r *Recording) Truncated() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.truncated
}
