package console

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sync"
	"time"
)

const (
	// tailSize is how much of the input is kept, to find its last line.
	tailSize = 256
	// exitTime is how long a shell may take to end after the key that tells it to.
	exitTime = 5 * time.Second
)

// exitCommand matches the words, and the Ctrl-D, that end a shell.
var exitCommand = regexp.MustCompile(`(?i)\b(exit|logout|exec)\b|\x04`)

// keyboard relays typing. On a terminal, ~. at the start of a line ends the session,
// as in ssh: every other key goes to the instance, which may be out of reach.
type keyboard struct {
	from    io.Reader
	escapes bool

	mu      sync.Mutex
	tail    []byte
	lastKey time.Time

	midLine   bool
	heldTilde bool
}

var errQuit = errors.New("the user ended the session")

// WriteTo returns errQuit for the escape.
func (k *keyboard) WriteTo(to io.Writer) (int64, error) {
	var written int64
	buffer := make([]byte, 1024)
	for {
		n, readErr := k.from.Read(buffer)
		typed := buffer[:n]
		if n > 0 {
			k.note(typed)
		}
		if string(typed) == "\n" {
			typed = []byte("\r") // as Windows shells need
		}
		if k.escapes {
			var quit bool
			typed, quit = k.filter(typed)
			if quit {
				return written, errQuit
			}
		}
		n, err := to.Write(typed)
		written += int64(n)
		if err != nil || errors.Is(readErr, io.EOF) {
			return written, err
		}
		if readErr != nil {
			return written, readErr
		}
	}
}

func (k *keyboard) note(typed []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.tail = append(k.tail, typed...)
	k.tail = k.tail[max(0, len(k.tail)-tailSize):]
	k.lastKey = time.Now()
}

// used reports whether anything has been typed.
func (k *keyboard) used() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.tail) > 0
}

// explainsEnd reports whether the input may be why a shell has just ended. AWS ends the session of a
// shell that exits just as it does one that is terminated, so the input is the only evidence.
func (k *keyboard) explainsEnd() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	// On a terminal the command may have been recalled or edited, so any recent key counts.
	if k.escapes && time.Since(k.lastKey) < exitTime {
		return true
	}
	typed := bytes.TrimSpace(k.tail)
	return exitCommand.Match(typed[bytes.LastIndexAny(typed, "\r\n")+1:])
}

func (k *keyboard) filter(typed []byte) (passed []byte, quit bool) {
	for _, key := range typed {
		held := k.heldTilde
		k.heldTilde = key == '~' && !k.midLine
		k.midLine = key != '\r' && key != '\n'
		switch {
		case held && key == '.':
			return passed, true
		case held && key != '~':
			passed = append(passed, '~', key)
		case !k.heldTilde:
			passed = append(passed, key)
		}
	}
	return passed, false
}
