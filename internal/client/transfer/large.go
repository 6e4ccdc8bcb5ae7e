package transfer

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// checkpointInterval is the most of a large file's progress that a crash costs.
const checkpointInterval = 2 * time.Second

// largeFile is copied in chunks, by all sessions at once.
type largeFile struct {
	*draft
	job    *job
	record *recordFile
	// settles is the time until which the source could change without its own time showing it.
	settles time.Time
	local   file // the source of an upload, or the draft of a download

	mu sync.Mutex
	// handles are the remote side, as each session has it open.
	handles map[*session]func() (file, error)
	opens   int
	next    int64          // the first chunk not yet handed out
	whole   int64          // All before this offset is in place.
	ahead   map[int64]bool // Offsets of the finished chunks above whole.
	saved   time.Time
	failed  bool

	// sealed says that the draft has been checked and closed. Only finish uses it, and one runs at a time.
	sealed bool
}

// coarsestFileTime is the step of FAT's times. SFTP's is one second.
const coarsestFileTime = 2 * time.Second

var chunkBuffers = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// startLargeFile leaves the work to a quiet task, since checking what an earlier run left can take long.
func (j *job) startLargeFile(step *plan.Step) {
	j.progress.total.Add(step.Info.Size)
	j.queue.add(task{
		quiet: true,
		run:   func(s *session) error { return j.openLargeFile(s, step) },
		failed: func(_ *session, err error) {
			j.progress.total.Add(-step.Info.Size)
			j.fail(step.From, err)
		},
	})
}

func (j *job) openLargeFile(s *session, step *plan.Step) error {
	in, err := j.source(s).open(step.From, os.O_RDONLY, 0)
	if err != nil {
		return plan.About("read", step.From, err)
	}
	f := &largeFile{
		job:     j,
		record:  j.claimRecord(step),
		handles: map[*session]func() (file, error){},
		opens:   1,
		ahead:   map[int64]bool{},
		saved:   time.Now(),
	}
	out, err := f.openDraft(s, step, in)
	if err != nil {
		_ = in.Close()
		f.record.release()
		return err
	}
	near, far := out, in
	if j.Upload {
		near, far = in, out
	}
	f.local = near
	f.handles[s] = func() (file, error) { return far, nil }
	f.next = f.whole
	f.saveRecord(f.whole) // Even after a crash, the next run then knows of the draft.

	j.progress.total.Add(f.info.Size - step.Info.Size - f.whole)
	j.mu.Lock()
	j.large[f] = struct{}{}
	j.mu.Unlock()
	if f.whole >= f.info.Size {
		f.scheduleFinish()
	} else {
		j.queue.feed(f.nextChunk)
	}
	return nil
}

// openDraft takes up an earlier run's draft, or else makes one.
func (f *largeFile) openDraft(s *session, step *plan.Step, in file) (file, error) {
	info, err := describe(in.Stat())
	if err != nil {
		return nil, plan.About("read", step.From, err)
	}
	if isUnsettled(info) {
		f.settles = time.Now().Add(coarsestFileTime)
	}
	if f.draft, err = f.job.newDraft(s, step, info); err != nil {
		return nil, err
	}
	if f.record.taken {
		// The other run may be using a draft that it took over from this command.
		f.name = draftName(step.To, newSuffix())
	}
	if out, err := f.reopenDraft(s, in); out != nil || err != nil {
		return out, err
	}
	return f.job.create(f.job.destination(s), f.draft)
}

func (f *largeFile) nextChunk() (task, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	offset := f.next
	if f.failed || offset >= f.info.Size {
		return task{}, false
	}
	f.next += chunkSize
	if time.Now().Before(f.settles) {
		f.earlyBytes = min(f.next, f.info.Size)
	}
	run := func(s *session) error { return f.copyChunk(s, offset) }
	return task{weight: chunkSize, run: run, failed: f.abandon}, true
}

// ends returns the source and the draft, as a session reaches them.
func (f *largeFile) ends(s *session) (in, out file, err error) {
	far, err := f.opener(s)()
	if f.job.Upload {
		return f.local, far, plan.About("write", f.step.To, err)
	}
	return far, f.local, plan.About("read", f.step.From, err)
}

// opener returns a function that opens the remote side in a session, once.
func (f *largeFile) opener(s *session) func() (file, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed {
		return func() (file, error) { return nil, fs.ErrClosed }
	}
	if f.handles[s] == nil {
		f.opens++
		f.handles[s] = sync.OnceValues(func() (file, error) {
			if f.job.Upload {
				return s.files.open(f.name, os.O_RDWR, 0)
			}
			return s.files.open(f.step.From, os.O_RDONLY, 0)
		})
	}
	return f.handles[s]
}

func (f *largeFile) copyChunk(s *session, offset int64) error {
	in, out, err := f.ends(s)
	if err != nil {
		return err
	}
	buffer := chunkBuffers.Get().(*[chunkSize]byte)
	chunk := buffer[:min(chunkSize, f.info.Size-offset)]
	if err := readFull(in, chunk, offset); err != nil {
		return plan.About("read", f.step.From, err)
	}
	if _, err := out.WriteAt(chunk, offset); err != nil {
		return plan.About("write", f.step.To, err)
	}
	chunkBuffers.Put(buffer) // After an error, a broken session may still hold it.
	f.job.progress.done.Add(int64(len(chunk)))

	whole, checkpoint := f.noteChunk(offset)
	if whole >= f.info.Size {
		f.scheduleFinish()
	} else if checkpoint && out.Sync() == nil { // The record must not get ahead of the disk.
		f.saveRecord(whole)
	}
	return nil
}

func (f *largeFile) noteChunk(offset int64) (whole int64, checkpoint bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ahead[offset] = true
	for f.ahead[f.whole] {
		delete(f.ahead, f.whole)
		f.whole += chunkSize
	}
	if time.Since(f.saved) > checkpointInterval {
		f.saved = time.Now()
		checkpoint = true
	}
	return f.whole, checkpoint
}

func (f *largeFile) scheduleFinish() {
	f.job.queue.add(task{run: f.finish, failed: f.abandon, quiet: true})
}

func (f *largeFile) finish(s *session) error {
	if !f.sealed {
		if err := f.seal(s); err != nil {
			return err
		}
		f.sealed = true
	}
	if err := f.job.publish(s, f.draft); err != nil {
		return err
	}
	f.forget()
	return nil
}

// seal checks the draft, puts it on disk, and closes it.
func (f *largeFile) seal(s *session) error {
	in, out, err := f.ends(s)
	if err != nil {
		return err
	}
	grew, err := f.checkSource(s, in, out)
	if err != nil {
		return plan.About("read", f.step.From, err)
	}
	if err := cmp.Or(out.Sync(), f.closeHandles()); err != nil {
		return plan.About("write", f.step.To, err)
	}
	if grew {
		f.job.noticeGrowth(f.step, f.info)
	}
	return plan.About("write", f.step.To, f.local.Close())
}

// closeHandles closes the remote side in every session that still works.
func (f *largeFile) closeHandles() error {
	f.mu.Lock()
	handles := f.handles
	f.handles = map[*session]func() (file, error){}
	f.mu.Unlock()
	closed := make(chan error, len(handles))
	for s, open := range handles {
		go func() { closed <- closeHandle(s, open) }()
	}
	if !f.job.Upload {
		return nil // Only writes can fail at the close.
	}
	var err error
	for range handles {
		err = cmp.Or(<-closed, err)
	}
	return err
}

func closeHandle(s *session, open func() (file, error)) error {
	defer s.track()()
	handle, err := open()
	if err != nil {
		return nil
	}
	if err := handle.Close(); err != nil && !s.broken() {
		return err
	}
	return nil
}

// abandon gives the file up, unless it failed only because the copy is being stopped.
func (f *largeFile) abandon(s *session, err error) {
	f.mu.Lock()
	again := f.failed
	f.failed = true
	f.mu.Unlock()
	if again || f.job.life.Err() != nil && errors.Is(err, f.job.life.Err()) {
		return
	}
	_ = f.closeHandles()
	_ = f.local.Close()
	discard(f.job.destination(s), f.draft, err)
	f.forget()
	f.job.fail(f.step.From, err)
}

// suspend leaves the draft for a later run. No task is running by then.
func (f *largeFile) suspend() {
	if !f.job.Upload {
		_ = f.local.Sync()
	}
	_ = f.local.Close()
	if !f.saveRecord(min(f.whole, f.info.Size)) && !f.job.Upload {
		_ = f.job.here.remove(f.name) // No later run would find it.
	}
	f.record.release()
}

// forget ends a file's part in the job.
func (f *largeFile) forget() {
	f.record.remove()
	f.job.mu.Lock()
	defer f.job.mu.Unlock()
	delete(f.job.large, f)
}
