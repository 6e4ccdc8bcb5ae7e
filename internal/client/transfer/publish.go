package transfer

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// specialBits are those of a mode that a copy never sets on a file.
const specialBits = fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// publish gives a draft that is whole, on disk and closed its final name: by a rename where that
// works and is known to lose nothing, and otherwise by writing in place, as scp does.
func (j *job) publish(s *session, d *draft) (err error) {
	to := j.destination(s)
	if !d.publishing || !wasPublished(to, d) {
		d.publishing = true
		if !d.inPlace {
			renamed, err := j.tryRename(s, d)
			if err != nil {
				return plan.About("write", d.step.To, err)
			}
			d.inPlace = !renamed
		}
		if d.inPlace {
			err = j.overwrite(s, d)
		}
	}
	if err != nil {
		return err
	}
	j.damaged.Delete(d.step.To) // A try in another session may have written in place.
	j.count(func(r *Result) {
		r.Files++
		r.Bytes += d.info.Size
	})
	if d.attributeErr != nil {
		j.journal.noteContents()
		j.fail(d.step.To, d.attributeErr)
	} else {
		j.journal.note(to, d.step, d.info)
	}
	return nil
}

// wasPublished is for when a session broke, perhaps just after the rename.
func wasPublished(to fileSystem, d *draft) bool {
	if _, err := to.Lstat(d.name); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	info, err := to.Stat(d.step.To)
	return err == nil && info.Size == d.info.Size
}

func (j *job) tryRename(s *session, d *draft) (renamed bool, err error) {
	to := j.destination(s)
	if d.info.Size > smallFileSize {
		// The destination has had time to appear, or to get another owner or mode.
		now, err := to.Lstat(d.step.To)
		if err == nil && now.Mode.IsRegular() {
			j.replaces(d, now)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return false, err
		}
	}
	if d.existing != nil {
		if to.isWindows() || d.existing.Mode&specialBits != 0 {
			return false, nil
		}
		// This comes while the draft is private: where the old file has an ACL, its mode alone would let others in.
		if same, err := to.sameMetadata(j.life, d.step.To, d.name); !same {
			return false, err
		}
	}
	if d.existing == nil || keepOwner(to, d) {
		d.attributeErr = j.setAttributes(to, d.name, d, d.made.Mode.Perm())
		if d.attributeErr != nil && s.broken() {
			return false, d.attributeErr
		}
		if (d.existing == nil || d.attributeErr == nil) && to.rename(d.name, d.step.To) == nil {
			return true, nil
		}
		_ = to.chmod(d.name, d.draftMode()) // It must be readable again.
		d.made.Mode = d.draftMode()
	}
	if s.broken() {
		return false, fs.ErrClosed
	}
	return false, nil
}

// keepOwner reports whether the draft has, or could be given, the owner and group of what it replaces.
func keepOwner(to fileSystem, d *draft) bool {
	uid, gid := d.existing.UID, d.existing.GID
	if d.made.UID == uid && d.made.GID == gid {
		return true
	}
	if to.chown(d.name, uid, gid) != nil {
		return false
	}
	// Some disks say yes and do nothing.
	now, err := to.Lstat(d.name)
	return err == nil && now.UID == uid && now.GID == gid
}

// setAttributes gives a file its final times and mode. Not every disk has modes, so a mode that
// cannot be set is an error only if the user asked for it or the old file had it.
func (j *job) setAttributes(to fileSystem, name string, d *draft, current fs.FileMode) (err error) {
	if j.keepsTimes() {
		err = plan.About("keep the time of", d.step.To, j.setTimes(to, name, d.info))
	}
	if d.mode != current {
		if modeErr := to.chmod(name, d.mode); j.Preserve || d.existing != nil {
			err = cmp.Or(plan.About("set the mode of", d.step.To, modeErr), err)
		}
	}
	return err
}

var errTime = errors.New("SFTP cannot carry a time before 1970, or tell one from a time after 2065")

// lastSureYear divides the times that SFTP's 32 bits leave in doubt: 1960 arrives as 2096.
const lastSureYear = 2065

// canKeep reports whether a source's time survives SFTP. A local source's time is not in doubt.
func (j *job) canKeep(t time.Time) bool {
	return t.Unix() >= 0 && t.Unix() <= math.MaxUint32 && (j.Upload || t.Year() <= lastSureYear)
}

func (j *job) setTimes(to fileSystem, name string, info plan.Info) error {
	if !j.canKeep(info.ModTime()) {
		return errTime
	}
	accessed := time.Unix(0, info.Accessed)
	if !j.canKeep(accessed) {
		accessed = time.Now()
	}
	return to.chtimes(name, accessed, info.ModTime())
}
