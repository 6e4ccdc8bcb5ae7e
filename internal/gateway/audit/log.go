package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// stdoutPath stands for the standard output, which is never reopened or closed.
const stdoutPath = "-"

// writeTimeout outlasts a slow disk or the restart of a log collector, and is shorter than a user's patience.
const writeTimeout = 5 * time.Second

// ErrStuck is the error for a log that takes nothing, such as a pipe that nobody reads.
var ErrStuck = fmt.Errorf("a write has not finished within %v", writeTimeout)

// Log is an audit log. It is safe for concurrent use.
type Log struct {
	path string
	keys signed.Keys

	// lock guards this group. It is a channel so that a wait for it can time out.
	lock       chan struct{}
	file       io.WriteCloser
	torn       bool // the file ends in mid-line
	heads      *headFile
	head       Head
	lastSigned Head
	start      *Event // if that could not be written yet, since nothing may come before it

	synced atomic.Int64 // the sequence number of the last checkpoint that is on disk

	mu     sync.Mutex // guards the rest
	err    error      // of the last write
	missed int        // writes that failed, and that no line has told of yet
}

// Open opens a file for appending. "-" is stdout. The chain goes on from the last one that this state folder had
// for that path, so the first event should be a Start.
func Open(path, stateDir string, keys signed.Keys) (*Log, error) {
	l := &Log{path: path, keys: keys, lock: make(chan struct{}, 1), file: os.Stdout}
	if path != stdoutPath {
		l.file = nil
	}
	err := l.Reopen()
	if err != nil {
		return nil, err
	}
	if l.heads, err = openHeadFile(stateDir, path); err != nil {
		return nil, errors.Join(err, l.closeFile())
	}
	// The standard output too may be a file that an earlier run appended to.
	lastLine, torn := readEnd(l.file.(*os.File))
	l.head, l.torn = l.heads.resume(lastLine, keys), torn
	return l, nil
}

// locked runs work under the lock. No write to a file can be interrupted, so work that takes too long is
// left to finish in the background.
func (l *Log) locked(work func() error) error {
	timeout := time.NewTimer(writeTimeout)
	defer timeout.Stop()
	select {
	case l.lock <- struct{}{}:
	case <-timeout.C:
		return ErrStuck
	}
	done := make(chan error, 1)
	go func() {
		err := work()
		<-l.lock
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-timeout.C:
		return ErrStuck
	}
}

// Reopen follows a file that has been rotated.
func (l *Log) Reopen() error {
	if l.path == stdoutPath {
		return nil
	}
	return l.locked(l.reopenLocked)
}

func (l *Log) reopenLocked() error {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if l.file != nil {
		_ = l.file.Close()
	}
	l.file = file
	_, l.torn = readEnd(file)
	return nil
}

// replaceDeletedLocked makes the log again if it has been deleted, since what is written to it would be lost.
func (l *Log) replaceDeletedLocked() error {
	if file, ok := l.file.(*os.File); !ok || !isDeleted(file) {
		return nil
	}
	if l.path == stdoutPath {
		return errors.New("the file of the standard output has been deleted")
	}
	if err := l.reopenLocked(); err != nil {
		return err
	}
	return l.writeLocked(Event{Kind: Failure, Reason: "the audit log was deleted, and has been made again"})
}

// Write appends an event. Whatever it describes must not go ahead if this fails.
func (l *Log) Write(event Event) error {
	err := l.append(event)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
	if err != nil {
		l.missed++
	}
	return err
}

func (l *Log) append(event Event) error {
	return l.locked(func() error {
		if event.Kind == Start {
			l.start = &event
			return l.prepareLocked()
		}
		if err := l.prepareLocked(); err != nil {
			return err
		}
		return l.writeLocked(event)
	})
}

// prepareLocked comes before each line.
func (l *Log) prepareLocked() error {
	if l.start != nil {
		if err := l.writeLocked(*l.start); err != nil {
			return err
		}
		l.start = nil
	}
	return l.replaceDeletedLocked()
}

func (l *Log) encodeLocked(event Event) ([]byte, error) {
	event.Version = formatVersion
	event.Time = time.Now().UTC()
	event.Chain, event.Sequence, event.Previous = l.head.Chain, l.head.Sequence+1, l.head.Digest
	event.truncate()
	text, err := safetext.JSONLine(event)
	line := []byte(strings.TrimSuffix(text, "\n"))
	if err != nil || !event.Kind.isSigned() {
		return line, err
	}
	return l.keys.Sign(signedName(event.Chain), line)
}

func (l *Log) writeLocked(event Event) error {
	line, err := l.encodeLocked(event)
	if err != nil {
		return err
	}
	next := l.head.next(line)
	// The log matters more than its head. One that is out of date only starts a new chain at the next start.
	_ = l.heads.save(next, l.head.Digest)
	line = append(line, '\n')
	if l.torn {
		// A partial line must not spoil the next one.
		line = append([]byte{'\n'}, line...)
	}
	n, err := l.file.Write(line)
	if n > 0 {
		l.torn = line[n-1] != '\n'
	}
	if n < len(line)-1 {
		_ = l.heads.save(l.head, "")
		return err
	}
	l.head = next
	if event.Kind.isSigned() {
		l.lastSigned = next
	}
	return err
}

// Checkpoint signs the lines that are not signed yet, and returns the last signed line once it is on disk.
func (l *Log) Checkpoint() (Head, error) {
	type result struct {
		head Head
		file io.Writer
	}
	done := make(chan result, 1)
	err := l.locked(func() error {
		err := l.prepareLocked()
		if err == nil && l.lastSigned != l.head {
			err = l.writeLocked(Event{Kind: Checkpoint})
		}
		done <- result{l.lastSigned, l.file}
		return err
	})
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.err = err
		return Head{}, err
	}
	last := <-done
	if l.synced.Swap(last.head.Sequence) != last.head.Sequence {
		syncFile(last.file)
		syncFile(l.heads.file)
	}
	return last.head, nil
}

// syncFile ignores errors, since not every kind of file can be synced.
func syncFile(to io.Writer) {
	if file, ok := to.(*os.File); ok {
		_ = file.Sync()
	}
}

// Err returns why the last write failed, or nil if it worked.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Recover tries to write a line that tells of the writes that have failed, if any have. A gateway
// that is not ready gets no logins, so nothing else would find out that the log works again.
func (l *Log) Recover() {
	l.mu.Lock()
	missed, failing := l.missed, l.err != nil
	l.mu.Unlock()
	if missed == 0 && !failing {
		return
	}
	reason := fmt.Sprintf("the audit log could not be written; events that may be missing: %d", missed)
	err := l.append(Event{Kind: Failure, Reason: reason})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.err = err
	if err == nil {
		l.missed -= missed
	}
}

// Close closes the file.
func (l *Log) Close() error {
	return l.locked(func() error { return errors.Join(l.closeFile(), l.heads.close()) })
}

func (l *Log) closeFile() error {
	if l.path == stdoutPath {
		return nil
	}
	syncFile(l.file)
	return l.file.Close()
}
