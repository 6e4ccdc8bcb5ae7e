package transfer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// record is what a later run needs to carry on with a large file.
type record struct {
	Source   string      `json:"source"` // a digest of the instance and the path
	Size     int64       `json:"size"`
	Modified time.Time   `json:"modified"`
	Draft    string      `json:"draft"` // its name, beside the destination
	Mode     fs.FileMode `json:"mode"`
	Whole    int64       `json:"whole"` // how many of its first bytes are in place
	// Changed is the time of a local source's inode, which no edit can keep.
	Changed int64 `json:"changed,omitempty"`
	// Early is how many bytes were read while the source could change and keep its time.
	Early int64 `json:"early,omitempty"`
}

// A recordFile is one run's lock on the record of one destination, and so on its draft.
type recordFile struct {
	// taken says that another run holds it.
	taken bool

	mu     sync.Mutex
	dir    statedir.Dir // empty once nothing may be saved
	name   string
	unlock func()
}

func (j *job) claimRecord(step *plan.Step) *recordFile {
	name := j.recordName(step.To)
	unlock, err := j.records.TryLock(name)
	if err != nil {
		return &recordFile{taken: errors.Is(err, statedir.ErrLocked), unlock: unlock}
	}
	if j.Upload && len(j.plan.Steps) == 1 && step == j.plan.Steps[0] {
		// The first release knew a new file by its path as typed.
		if old := j.recordName(path.Clean(j.Destination)); old != name {
			_ = os.Rename(j.records.Path(old), j.records.Path(name))
		}
	}
	return &recordFile{dir: j.records, name: name, unlock: unlock}
}

// recordName depends on the destination alone, so that a copy from another source
// still finds an old draft, and removes it.
func (j *job) recordName(to string) string {
	if j.Upload {
		return statedir.Name(j.InstanceID, j.user(), to) + ".json"
	}
	return statedir.Name(to) + ".json"
}

// user is the stated user and its @, as the names of records and journals have it.
func (j *job) user() string {
	destination, _ := target.ParseDestination(j.Remote)
	return strings.TrimSuffix(j.Remote, destination.Host)
}

// load returns the record, if there is a sound one.
func (r *recordFile) load() (record, bool) {
	stored, err := statedir.Load[record](r.dir, r.name)
	return stored, err == nil && path.Ext(stored.Draft) == ".partial" && isPlainName(stored.Draft)
}

func (r *recordFile) save(stored record) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return statedir.Save(r.dir, r.name, stored) == nil
}

func (r *recordFile) remove() {
	r.mu.Lock()
	if r.dir != "" {
		_ = os.Remove(r.dir.Path(r.name))
		r.dir = ""
	}
	r.mu.Unlock()
	r.release()
}

func (r *recordFile) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unlock()
	r.unlock = func() {}
	r.dir = ""
}

// dropRecord removes any draft that an earlier run left for a file that is now copied in one go.
func (j *job) dropRecord(s *session, step *plan.Step) {
	if _, err := os.Stat(j.records.Path(j.recordName(step.To))); err != nil && step != j.plan.Steps[0] {
		return
	}
	held := j.claimRecord(step)
	if stored, ok := held.load(); ok {
		_ = j.destination(s).remove(path.Join(path.Dir(step.To), stored.Draft))
	}
	held.remove()
}

func (f *largeFile) sourceDigest() string {
	from := f.step.From
	if f.job.Upload {
		from, _ = filepath.Abs(from)
	}
	return statedir.Name(f.job.InstanceID, from, fmt.Sprint(f.job.Preserve))
}

func (f *largeFile) saveRecord(whole int64) bool {
	f.mu.Lock()
	early := f.earlyBytes
	f.mu.Unlock()
	return f.record.save(record{
		Source:   f.sourceDigest(),
		Size:     f.info.Size,
		Modified: f.info.ModTime(),
		Draft:    path.Base(f.name),
		Mode:     f.mode,
		Whole:    whole,
		Changed:  f.info.Changed,
		Early:    early,
	})
}

// reopenDraft takes up an earlier run's draft, if it is still the start of the source.
// It returns nil if the copy must start again.
func (f *largeFile) reopenDraft(s *session, in file) (file, error) {
	stored, ok := f.record.load()
	if !ok {
		return nil, nil
	}
	to := f.job.destination(s)
	fresh := f.name
	f.name = path.Join(path.Dir(f.step.To), stored.Draft)
	out, err := f.resume(s, in, stored)
	if out != nil {
		return out, nil
	}
	if err != nil && (f.job.life.Err() != nil || s.broken()) {
		return nil, err
	}
	_ = to.remove(f.name)
	f.name = fresh
	return nil, nil
}

func (f *largeFile) resume(s *session, in file, stored record) (file, error) {
	whole := min(stored.Whole, f.info.Size) / chunkSize * chunkSize
	untouched := stored.Size == f.info.Size && stored.Modified.Equal(f.info.ModTime()) &&
		(stored.Changed == 0 || stored.Changed == f.info.Changed)
	mayBeALog := stored.Size < f.info.Size
	if stored.Source != f.sourceDigest() || !untouched && !mayBeALog || whole <= 0 {
		return nil, nil
	}
	to := f.job.destination(s)
	made, err := to.Lstat(f.name)
	if err != nil || !made.Mode.IsRegular() || made.Size > f.info.Size {
		return nil, err
	}
	out, err := to.open(f.name, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	same, err := f.sameDigest(s, in, whole)
	if errors.Is(err, errNoCommands) && untouched {
		same, err = sameSamples(s, in, out, whole)
		f.earlyBytes = min(stored.Early, whole)
	}
	if !same {
		f.earlyBytes = 0
		_ = out.Close()
		return nil, err
	}
	if f.existing == nil && !f.job.Preserve {
		f.mode &= stored.Mode // That has the umask in it.
	}
	if perm := f.draftMode(); perm != made.Mode.Perm() && out.Chmod(perm) == nil {
		made.Mode = perm
	}
	f.made = made
	f.whole = whole
	return out, nil
}
