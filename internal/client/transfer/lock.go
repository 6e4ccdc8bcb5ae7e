package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// SFTP has no locks, so a copy that writes in place first creates a lock file beside the
// destination. The lock file holds the name of the copy's draft, so a retry or a rerun recognises
// its own lock. Any other lock is broken once its holder has stopped writing. That holder may only
// be suspended, so each holder checks its lock after writing, and writes again if the lock is gone.

const (
	lockPoll = 500 * time.Millisecond
	// staleLockAge is how long a lock and its file must stay unchanged before the lock is broken.
	staleLockAge = time.Minute
	// emptyLockAge is the same for a lock whose holder has not yet written its name.
	emptyLockAge = 5 * time.Second
)

// lockName ignores case, as some disks do.
func lockName(final string) string {
	return path.Join(path.Dir(final), draftPrefix+statedir.Name(strings.ToLower(path.Base(final)))[:12]+".lock")
}

// lock waits until no other copy is writing to a draft's destination.
func (j *job) lock(s *session, d *draft) error {
	to, name := j.destination(s), lockName(d.step.To)
	var seen string
	var since time.Time
	for vanished := 0; j.life.Err() == nil; {
		created, createErr := to.open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if createErr == nil {
			_, err := created.WriteAt([]byte(path.Base(d.name)), 0)
			if err = cmp.Or(err, created.Close()); err != nil {
				_ = to.remove(name)
			}
			return err
		}
		// SFTP has no error code for a file that exists.
		existing, err := to.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) && vanished < 2 {
			vanished++
			continue
		}
		if err != nil {
			return createErr
		}
		vanished = 0
		if own, err := holdsLock(to, d); own || err != nil {
			return err
		}

		written, _ := to.Lstat(d.step.To)
		if state := stamp(existing) + stamp(written); state != seen {
			seen, since = state, time.Now()
		}
		if age := time.Since(since); age > staleLockAge || existing.Size == 0 && age > emptyLockAge {
			if err := to.remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("another copy left the lock %q, which cannot be removed: %w", name, err)
			}
			continue
		}
		resume := s.pauseStallTimer()
		_ = pace.Sleep(j.life, lockPoll)
		resume()
	}
	return j.life.Err()
}

func holdsLock(to fileSystem, d *draft) (bool, error) {
	opened, err := to.open(lockName(d.step.To), os.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	own := path.Base(d.name)
	holder := make([]byte, len(own))
	n, err := opened.ReadAt(holder, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return string(holder[:n]) == own, cmp.Or(err, opened.Close())
}

// unlock reports whether the lock was still held.
func unlock(to fileSystem, d *draft) (held bool, err error) {
	if held, err = holdsLock(to, d); !held || err != nil {
		return false, err
	}
	return true, to.remove(lockName(d.step.To))
}

// lockInode keeps this run from writing to two hard links of one file at once. SFTP shows no
// inode numbers, so it takes turns among the files that had the same size and time in the plan.
func (j *job) lockInode(s *session, d *draft) (release func()) {
	if d.step.Existing == nil {
		return func() {}
	}
	key, mine := stamp(*d.step.Existing), make(chan struct{})
	for {
		other, taken := j.inodeLocks.LoadOrStore(key, mine)
		if !taken {
			return func() {
				j.inodeLocks.Delete(key)
				close(mine)
			}
		}
		resume := s.pauseStallTimer()
		<-other.(chan struct{})
		resume()
	}
}
