package audit

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"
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

	// lock guards file and torn. It is a channel so that a wait for it can time out.
	lock chan struct{}
	file io.WriteCloser
	torn bool // the file ends in mid-line

	mu     sync.Mutex // guards the rest
	err    error      // of the last write
	missed int        // writes that failed, and that no line has told of yet
}

// Open opens a file for appending. "-" is stdout.
func Open(path string) (*Log, error) {
	l := &Log{path: path, lock: make(chan struct{}, 1)}
	if path == stdoutPath {
		l.file = os.Stdout
		// The standard output may be a file that an earlier run appended to.
		l.torn = endsInMidLine(os.Stdout)
	}
	return l, l.Reopen()
}

// endsInMidLine reads through a second descriptor, since the log's own is for writing only. A file
// that the gateway may write but not read is taken to be whole.
func endsInMidLine(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	reader, err := os.Open(file.Name())
	if err != nil {
		return false
	}
	defer func() { _ = reader.Close() }()
	last := make([]byte, 1)
	_, err = reader.ReadAt(last, info.Size()-1)
	return err == nil && last[0] != '\n'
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
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	return l.locked(func() error {
		file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		if l.file != nil {
			_ = l.file.Close()
		}
		l.file = file
		l.torn = endsInMidLine(file)
		return nil
	})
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
	event.Version = formatVersion
	event.Time = time.Now().UTC()
	event.truncate()
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	line = append(line, '\n')
	return l.locked(func() error {
		if l.torn {
			// A partial line must not spoil the next one.
			line = append([]byte{'\n'}, line...)
		}
		n, err := l.file.Write(line)
		if n > 0 {
			l.torn = line[n-1] != '\n'
		}
		return err
	})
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
	missed := l.missed
	l.mu.Unlock()
	if missed == 0 {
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
	if l.path == stdoutPath {
		return nil
	}
	return l.locked(func() error {
		if file, ok := l.file.(*os.File); ok {
			// Not every kind of file can be synced.
			_ = file.Sync()
		}
		return l.file.Close()
	})
}
