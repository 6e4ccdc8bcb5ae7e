// Package filewatch follows the two directions of an sftp or scp session, and reports what is done
// to files. It changes no byte, holds a bounded amount, and says so whenever it cannot follow.
package filewatch

import (
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// An Operation is what a client asked to do. Programs depend on these names.
type Operation string

// The operations. The first three open a file.
const (
	Read      Operation = "read"
	Write     Operation = "write"
	ReadWrite Operation = "read-write"
	Rename    Operation = "rename"
	Remove    Operation = "remove"
	Mkdir     Operation = "mkdir"
	Rmdir     Operation = "rmdir"
	Link      Operation = "link"
	Symlink   Operation = "symlink"
	Setstat   Operation = "setstat"
	// Extension is a request that this package does not know. Its Path is the extension's name.
	Extension Operation = "extension"
)

// A Result is how an operation ended.
type Result string

// The results.
const (
	OK      Result = "ok"
	Failed  Result = "failed"
	Unknown Result = "unknown" // no answer was seen, so it may have been done
)

// An Event is one operation. Its texts are valid UTF-8.
type Event struct {
	Operation Operation
	Path      string
	NewPath   string // of a rename or a link
	Result    Result
	Reason    string
}

// A Reporter is told of a session, one call at a time.
type Reporter interface {
	File(Event)
	// Lost is called once, if the rest of the session cannot be followed.
	Lost(error)
}

// maxHeld bounds the bytes that a session's unanswered operations take.
const maxHeld = 128 << 10

// size is roughly the memory that an unanswered operation takes.
func (e Event) size() int {
	const overhead = 128
	return overhead + len(e.Path) + len(e.NewPath)
}

// A protocol is fed each direction's bytes, in pieces of any size, until it returns an error.
type protocol interface {
	fromClient([]byte) error
	fromServer([]byte) error
	// end reports whatever is still unanswered.
	end()
}

// A Watcher follows one session. It is safe for concurrent use. It must be shown bytes before
// they are passed on, so that it never sees an answer before its request.
type Watcher struct {
	reporter Reporter

	mu       sync.Mutex // guards protocol
	protocol protocol   // nil once there is nothing more to follow
}

// FromClient takes the next bytes of the command's input.
func (w *Watcher) FromClient(p []byte) { w.feed(protocol.fromClient, p) }

// FromServer takes the next bytes of the command's output.
func (w *Watcher) FromServer(p []byte) { w.feed(protocol.fromServer, p) }

func (w *Watcher) feed(direction func(protocol, []byte) error, p []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.protocol == nil {
		return
	}
	if err := direction(w.protocol, p); err != nil {
		w.endLocked()
		w.reporter.Lost(err)
	}
}

// End reports each operation that is still unanswered. Nothing is reported after it.
func (w *Watcher) End() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.protocol != nil {
		w.endLocked()
	}
}

func (w *Watcher) endLocked() {
	w.protocol.end()
	w.protocol = nil
}

func report(to Reporter, event Event, result Result, reason string) {
	const maxReason = 512
	event.Path = safetext.UTF8(event.Path)
	event.NewPath = safetext.UTF8(event.NewPath)
	event.Result = result
	event.Reason = safetext.UTF8(reason[:min(len(reason), maxReason)])
	to.File(event)
}
