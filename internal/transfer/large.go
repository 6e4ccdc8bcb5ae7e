package transfer

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

const checkpointInterval = 2 * time.Second

// largeFile is copied in chunks, by all sessions at once.
type largeFile struct {
	*draft
	job   *job
	local file // the source of an upload, or the draft of a download

	mu      sync.Mutex
	handles map[*session]func() (file, error) // the remote side, as each session has it open
	next    int64                             // the first chunk not yet handed out
	whole   int64                             // all before this is in place
	beyond  map[int64]bool                    // the chunks after that which are
	saved   time.Time
	failed  bool

	renaming bool // by finish, of which one runs at a time

	recordMu  sync.Mutex
	forgotten bool
}

var chunkBuffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}

func (j *job) startLargeFile(s *session, e entry) error {
	to := j.destination(s)
	d, err := j.newDraft(to, e)
	if err != nil {
		return err
	}
	f := &largeFile{draft: d, job: j, handles: map[*session]func() (file, error){}, beyond: map[int64]bool{}, saved: time.Now()}
	in, err := j.source(s).open(e.from, os.O_RDONLY)
	if err != nil {
		return about("read", e.from, err)
	}
	out, err := f.reopenDraft(s, in)
	if out == nil && err == nil {
		out, err = j.create(to, d)
	}
	if err != nil {
		_ = in.Close()
		return err
	}
	far := in
	if f.local = out; j.Upload {
		f.local, far = in, out
	}
	f.handles[s], f.next = func() (file, error) { return far, nil }, f.whole
	f.saveRecord(f.whole) // so that even after a crash, the next run knows of the draft

	j.progress.total.Add(-f.whole)
	j.mu.Lock()
	j.large[f] = struct{}{}
	j.mu.Unlock()
	j.queue.feed(f.nextChunk)
	return nil
}

func (f *largeFile) nextChunk() (task, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	offset := f.next
	if f.failed || offset >= f.info.Size() {
		return task{}, false
	}
	f.next += chunkSize
	return task{weight: chunkSize, run: func(s *session) error { return f.copyChunk(s, offset) }, failed: f.abandon}, true
}

// ends returns the source and the draft, as a session reaches them.
func (f *largeFile) ends(s *session) (in, out file, err error) {
	f.mu.Lock()
	open := f.handles[s]
	if open == nil && !f.failed {
		open = sync.OnceValues(func() (file, error) {
			if f.job.Upload {
				return s.open(f.name, os.O_WRONLY)
			}
			return s.open(f.from, os.O_RDONLY)
		})
		f.handles[s] = open
	}
	f.mu.Unlock()
	if open == nil {
		return nil, nil, fs.ErrClosed
	}
	far, err := open()
	if f.job.Upload {
		return f.local, far, about("write", f.to, err)
	}
	return far, f.local, about("read", f.from, err)
}

var errChanged = errors.New("it changed during the copy")

func (f *largeFile) copyChunk(s *session, offset int64) error {
	in, out, err := f.ends(s)
	if err != nil {
		return err
	}
	buffer := chunkBuffers.Get().(*[chunkSize]byte)
	chunk := buffer[:min(chunkSize, f.info.Size()-offset)]
	if n, err := in.ReadAt(chunk, offset); n < len(chunk) {
		if errors.Is(err, io.EOF) {
			err = errChanged
		}
		return about("read", f.from, err)
	}
	if _, err := out.WriteAt(chunk, offset); err != nil {
		return about("write", f.to, err)
	}
	chunkBuffers.Put(buffer) // not after an error, when a broken session may still hold it
	f.job.progress.done.Add(int64(len(chunk)))

	f.mu.Lock()
	for f.beyond[offset] = true; f.beyond[f.whole]; f.whole += chunkSize {
		delete(f.beyond, f.whole)
	}
	whole, checkpoint := f.whole, time.Since(f.saved) > checkpointInterval
	if checkpoint {
		f.saved = time.Now()
	}
	f.mu.Unlock()

	if whole >= f.info.Size() {
		f.job.queue.add(task{run: f.finish, failed: f.abandon})
	} else if checkpoint {
		_ = out.Sync() // the record must not get ahead of the disk; not every server can
		f.saveRecord(whole)
	}
	return nil
}

// closeHandles closes the remote side in every session that still works.
func (f *largeFile) closeHandles() error {
	f.mu.Lock()
	handles := f.handles
	f.handles = map[*session]func() (file, error){}
	f.mu.Unlock()
	closed := make(chan error, len(handles))
	for s, open := range handles {
		go func() {
			closed <- s.track(func() error {
				handle, err := open()
				if err != nil {
					return nil
				}
				if err := handle.Close(); err != nil && !s.broken() {
					return err
				}
				return nil
			})
		}()
	}
	var err error
	for range handles {
		if f.job.Upload { // only writes can fail at the close
			err = cmp.Or(<-closed, err)
		}
	}
	return about("write", f.to, err)
}

func (f *largeFile) finish(s *session) error {
	j, to := f.job, f.job.destination(s)
	if f.renaming {
		// An earlier session broke, perhaps after the rename.
		if _, err := to.Stat(f.name); errors.Is(err, fs.ErrNotExist) {
			if info, err := to.Stat(f.to); err == nil && info.Size() == f.info.Size() {
				f.forget()
				return nil
			}
		}
	} else {
		now, err := j.source(s).Stat(f.from)
		if err == nil && (now.Size() != f.info.Size() || !now.ModTime().Equal(f.info.ModTime())) {
			err = errChanged
		}
		if err != nil {
			return about("read", f.from, err)
		}
		if err := f.closeHandles(); err != nil {
			return err
		}
		if err := f.local.Close(); err != nil {
			return about("write", f.to, err)
		}
	}
	f.renaming = true
	if err := j.publish(to, f.draft); err != nil {
		return err
	}
	f.forget()
	return nil
}

// abandon removes the draft, which on a full disk is also what frees it.
func (f *largeFile) abandon(s *session, err error) {
	f.mu.Lock()
	again := f.failed
	f.failed = true
	f.mu.Unlock()
	if again {
		return
	}
	_, _ = f.closeHandles(), f.local.Close()
	_ = f.job.destination(s).Remove(f.name)
	f.forget()
	f.job.fail(f.from, err)
}

// suspend leaves the draft for a later run. No task is running by then.
func (f *largeFile) suspend() {
	if !f.job.Upload {
		_ = f.local.Sync()
	}
	_ = f.local.Close()
	f.saveRecord(f.whole)
}
