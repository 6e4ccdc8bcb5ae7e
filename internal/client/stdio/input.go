package stdio

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/term"
)

// TakeInput returns stdin, and makes os.Stdin the terminal, or else nothing. The SDK
// hands os.Stdin to a credential_process, which must not eat the stream.
var TakeInput = sync.OnceValue(func() *os.File {
	input := os.Stdin
	if tty, err := term.Open(); err == nil {
		_ = tty.Out.Close()
		os.Stdin = tty.In
	} else {
		os.Stdin, _ = os.Open(os.DevNull)
	}
	return input
})

// Input is [TakeInput] for reading. The null device counts as empty even if reading
// it would fail, which is how nohup leaves stdin.
func Input() io.Reader {
	input := TakeInput()
	ours, err := input.Stat()
	null, nullErr := os.Stat(os.DevNull)
	// On Windows all devices look alike, and there is no nohup.
	if runtime.GOOS != "windows" && err == nil && nullErr == nil && os.SameFile(ours, null) {
		return strings.NewReader("")
	}
	return input
}

const (
	bufferSize = 32 << 10

	// stallTimeout is how long an upload may pause once nobody reads stdout. It delays our exit.
	stallTimeout = 50 * time.Millisecond
)

// readAhead reads stdin ahead of the relay, to see the end of input while the session
// is still opening.
type readAhead struct {
	chunks chan []byte
	spare  chan []byte
	err    error // set before chunks is closed; nil for a clean end

	size  atomic.Int64 // of all that has been read
	isSSH atomic.Bool

	abandoned <-chan struct{} // closed once nobody reads stdout
}

func newReadAhead(abandoned <-chan struct{}) *readAhead {
	return &readAhead{chunks: make(chan []byte, 2), spare: make(chan []byte, 4), abandoned: abandoned}
}

func (r *readAhead) fill(input io.Reader) {
	defer close(r.chunks)
	for {
		var buffer []byte
		select {
		case buffer = <-r.spare:
		default:
			buffer = make([]byte, bufferSize)
		}
		n, err := input.Read(buffer[:bufferSize])
		if r.size.Add(int64(n)) == int64(n) {
			r.isSSH.Store(opensSSH(buffer[:n]))
		}
		if n > 0 && !r.offer(buffer[:n]) {
			return
		}
		// A socket is reset when the ssh at its other end exits with output unread.
		if errors.Is(err, io.EOF) || brokenPipe(err) {
			return
		}
		if err != nil {
			r.err = err
			return
		}
	}
}

// offer passes a chunk on. It gives up if the far end has gone and the upload is stuck,
// since the end of input would then never be reached.
func (r *readAhead) offer(chunk []byte) bool {
	select {
	case r.chunks <- chunk:
		return true
	case <-r.abandoned:
	}
	select {
	case r.chunks <- chunk:
		return true
	case <-time.After(stallTimeout):
		return false
	}
}

// WriteTo writes each chunk as it was read, since a login's gate counts ssh's writes.
func (r *readAhead) WriteTo(to io.Writer) (int64, error) {
	var written int64
	for chunk := range r.chunks {
		n, err := to.Write(chunk)
		written += int64(n)
		if err != nil {
			return written, err
		}
		select {
		case r.spare <- chunk:
		default:
		}
	}
	return written, r.err
}
