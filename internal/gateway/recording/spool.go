package recording

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// partSize is where a part ends, unless a flush has ended it before.
	partSize = 1 << 20
	// maxPartSize is above both an imported part, and a live one that ends in the longest line.
	maxPartSize = 16 << 20
	// fileCost is counted for each part on top of its size, so that tiny ones cannot use up the disk.
	fileCost = 4 << 10
)

// A spool holds parts on disk until the store has them. They are plain text there, since a compressor
// for each session would take a megabyte of memory. Each process has a folder of its own, which it keeps
// locked, so replicas may share the state folder.
type spool struct {
	root     statedir.Dir
	name     string // of this process's folder
	records  *signed.Store
	settings func() config.Recordings
	queued   chan struct{} // wakes the uploader

	mu      sync.Mutex           // guards the rest
	unlock  func()               // nil until the folder is claimed
	files   map[string]*castFile // those that this process is writing, by id
	seals   map[sealSlot]queuedSeal
	queue   []spooledPart // the parts that have ended
	total   int64
	byOwner map[string]int64
	freed   chan struct{} // closed and replaced when room is made
}

func newSpool(root string, to *signed.Store, settings func() config.Recordings) *spool {
	return &spool{
		root:     statedir.Dir(root),
		name:     rand.Text(),
		records:  to,
		settings: settings,
		queued:   make(chan struct{}, 1),
		files:    map[string]*castFile{},
		seals:    map[sealSlot]queuedSeal{},
		byOwner:  map[string]int64{},
		freed:    make(chan struct{}),
	}
}

func (s *spool) dir() string { return s.root.Path(s.name) }

func (s *spool) path(p spooledPart) string { return filepath.Join(s.dir(), p.name()) }

// claim takes the lock before the folder exists, so that no other process finds the folder abandoned.
func (s *spool) claim() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unlock != nil {
		return nil
	}
	unlock, err := s.root.TryLock(s.name)
	if err != nil {
		return err
	}
	if err := os.Mkdir(s.dir(), 0o700); err != nil {
		unlock()
		return err
	}
	s.unlock = unlock
	return nil
}

func (s *spool) size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}

func (s *spool) isFull() bool { return s.size() >= int64(s.settings().Spool) }

// room returns an error if an owner may spool no more, and a channel that closes when that may have changed.
func (s *spool) room(owner string) (<-chan struct{}, error) {
	settings := s.settings()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.total >= int64(settings.Spool):
		return s.freed, ErrSpoolFull
	case s.byOwner[owner] >= int64(settings.SpoolPerUser):
		return s.freed, ErrUserSpoolFull
	}
	return nil, nil
}

// count notes that an owner's share has grown or shrunk.
func (s *spool) count(owner string, change int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total += change
	s.byOwner[owner] += change
	if s.byOwner[owner] == 0 {
		delete(s.byOwner, owner)
	}
	if change < 0 {
		close(s.freed)
		s.freed = make(chan struct{})
	}
}

func (s *spool) enqueue(parts ...spooledPart) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, parts...)
	select {
	case s.queued <- struct{}{}:
	default:
	}
}

func (s *spool) create(ctx context.Context, id, user string) (*partWriter, error) {
	owner := statedir.Name(user)
	if _, err := s.room(owner); err != nil {
		return nil, err
	}
	return &partWriter{ctx: ctx, spool: s, id: id, owner: owner}, nil
}

func (s *spool) setRunning(id string, file *castFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[id] = file
	if file == nil {
		delete(s.files, id)
	}
}

func (s *spool) isRunning(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.files[id] != nil
}

func (s *spool) running() []*castFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.files))
}

// A partWriter writes one recording into the spool. No write is split between two parts.
type partWriter struct {
	ctx   context.Context
	spool *spool
	id    string
	owner string

	mu      sync.Mutex // guards the rest
	current spooledPart
	file    *os.File // nil between parts
	err     error    // from closing a part
}

func (w *partWriter) Write(p []byte) (int, error) {
	if err := w.awaitRoom(); err != nil {
		return 0, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.beginPartLocked(); err != nil {
		return 0, err
	}
	n, err := w.file.Write(p)
	w.current.size += int64(n)
	w.spool.count(w.owner, int64(n))
	if w.current.size >= partSize {
		w.endPartLocked()
	}
	return n, errors.Join(err, w.err)
}

// maxPause is how long a running session waits for room in the spool. It outlasts a flush and a retry.
const maxPause = 30 * time.Second

// awaitRoom slows a session to the speed of the uploads, and gives up if they have stopped.
func (w *partWriter) awaitRoom() error {
	freed, err := w.spool.room(w.owner)
	if err == nil {
		return nil
	}
	w.flush()
	overdue := time.After(maxPause)
	for err != nil {
		select {
		case <-freed:
			freed, err = w.spool.room(w.owner)
		case <-overdue:
			return err
		case <-w.ctx.Done():
			return err
		}
	}
	return nil
}

func (w *partWriter) beginPartLocked() error {
	if w.file != nil {
		return nil
	}
	next := spooledPart{part: part{id: w.id, number: w.current.number + 1}, owner: w.owner}
	file, err := createFile(w.spool.path(next))
	if err != nil {
		return err
	}
	w.current = next
	w.file = file
	w.spool.count(w.owner, fileCost)
	return nil
}

func (w *partWriter) endPartLocked() {
	if w.file == nil {
		return
	}
	w.err = errors.Join(w.err, w.file.Close())
	w.file = nil
	w.spool.enqueue(w.current)
}

// flush ends the open part, and returns the number of parts.
func (w *partWriter) flush() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endPartLocked()
	return w.current.number
}

// Close marks the last part as that, which may take an empty one.
func (w *partWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.beginPartLocked(); err != nil {
		return err
	}
	// Windows cannot rename a file that is open.
	closeErr := w.file.Close()
	w.file = nil
	last := w.current
	last.last = true
	if err := os.Rename(w.spool.path(w.current), w.spool.path(last)); err != nil {
		w.spool.enqueue(w.current)
		return err
	}
	w.spool.enqueue(last)
	return errors.Join(w.err, closeErr)
}
