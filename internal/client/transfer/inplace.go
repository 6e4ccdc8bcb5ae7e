package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// errKeepDraft marks a failure after which the draft is the one whole version. The job
// reports it at its end.
var errKeepDraft = errors.New("the draft is kept")

var errLockLost = errors.New("another copy wrote to it at the same time")

// maxOverwrites bounds two copies that keep breaking each other's lock.
const maxOverwrites = 3

// overwrite copies a finished draft into the file under the final name, which so keeps all its metadata.
func (j *job) overwrite(s *session, d *draft) error {
	err := cmp.Or(j.checkHardLinks(s, d.step), errLockLost)
	for try := 0; try < maxOverwrites && errors.Is(err, errLockLost); try++ {
		err = j.overwriteUnderLock(s, d)
	}
	if err == nil {
		return plan.About("remove", d.name, j.destination(s).remove(d.name))
	}
	if _, damaged := j.damaged.Load(d.step.To); damaged {
		return errKeepDraft
	}
	return plan.About("write", d.step.To, err)
}

func (j *job) overwriteUnderLock(s *session, d *draft) error {
	if err := j.lock(s, d); err != nil {
		return err
	}
	defer j.lockInode(s, d)()
	j.overwriting.Add(1)
	defer j.overwriting.Add(-1)

	to := j.destination(s)
	intact, err := true, j.life.Err()
	if err == nil {
		intact, err = j.writeInPlace(to, d)
	}
	if err == nil {
		j.damaged.Delete(d.step.To)
		intact, err = true, j.setAttributesInPlace(s, d)
	}
	held, unlockErr := unlock(to, d)
	if err == nil && unlockErr == nil && !held {
		intact, err = false, errLockLost
	}
	if !intact {
		j.damaged.Store(d.step.To, &hint.Error{
			Problem: fmt.Sprintf("%v; it may be incomplete, and the new version is %q",
				plan.About("write", d.step.To, err), d.name),
			Hint: "It was being written in place. Run the same command again.",
		})
	}
	return cmp.Or(err, unlockErr)
}

// setAttributesInPlace fails only with its session, since the contents are whole by now.
func (j *job) setAttributesInPlace(s *session, d *draft) error {
	to := j.destination(s)
	now, err := to.Lstat(d.step.To)
	if err != nil {
		return err
	}
	if d.existing != nil && !j.Preserve {
		now.Mode = d.mode // Any setuid bit is the kernel's to clear, as under scp.
	}
	d.attributeErr = j.setAttributes(to, d.step.To, d, now.Mode)
	if d.attributeErr != nil && s.broken() {
		return d.attributeErr
	}
	return nil
}

// writeInPlace first writes the part that lies beyond the old end, so that a disk fills up while
// the old version can still be restored. After a failure, intact says that it was.
func (j *job) writeInPlace(to fileSystem, d *draft) (intact bool, err error) {
	out, old, err := openInPlace(to, d)
	if err != nil {
		return true, err
	}
	size, oldSize := d.info.Size, int64(0)
	if old != nil {
		oldSize = old.Size
	}
	overlap := min(oldSize, size)
	err = j.fillHoles(to, d.step.To, overlap)
	if err == nil && size > oldSize {
		if err = j.copyRange(to, d, out, oldSize, size); err == nil && overlap > 0 {
			err = out.Sync() // NFS reports a full disk only now.
		}
	}
	if err != nil {
		return restore(to, d.step.To, out, old) == nil, err
	}

	// An empty file is truncated too, which updates its time.
	if err = j.copyRange(to, d, out, 0, overlap); err == nil && (size < oldSize || size == 0 && old != nil) {
		err = out.Truncate(size)
	}
	return false, cmp.Or(err, out.Sync(), out.Close())
}

// openInPlace returns a nil old if it had to create the file. Like a rename, it replaces a link.
func openInPlace(to fileSystem, d *draft) (out file, old *plan.Info, err error) {
	found, err := to.Lstat(d.step.To)
	switch {
	case err == nil && found.Mode.IsRegular():
		out, err = to.open(d.step.To, os.O_WRONLY, 0)
		return out, &found, err
	case err == nil && found.IsLink():
		err = to.remove(d.step.To)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	if out, err = to.open(d.step.To, os.O_WRONLY|os.O_CREATE|os.O_EXCL, d.draftMode()); err == nil {
		_ = out.Chmod(d.draftMode()) // Some servers ignore the mode, and not every disk has one.
	}
	return out, nil, err
}

// restore takes back what was written beyond a file's old end, and closes the file.
func restore(to fileSystem, name string, out file, old *plan.Info) error {
	if old == nil {
		_ = out.Close()
		return to.remove(name)
	}
	err := out.Truncate(old.Size)
	_ = out.Close()
	_ = to.chtimes(name, time.Unix(0, old.Accessed), old.ModTime()) // Only its owner may.
	return err
}

// fillHoles reserves room for overwriting a large file that is sparse. Only a lack of room is a failure.
// It reserves nothing on a host without fallocate, and cannot help on a copy-on-write disk.
func (j *job) fillHoles(to fileSystem, name string, size int64) error {
	if size <= smallFileSize {
		return nil
	}
	const script = `[ -f "$1" ] && LC_ALL=C fallocate -l "$2" "$1" 2>&1; :`
	said, _ := to.run(j.life, script, name, strconv.FormatInt(size, 10))
	if strings.Contains(said, "No space left") || strings.Contains(said, "uota exceeded") {
		return syscall.ENOSPC
	}
	return nil
}

// ddBlock is the block size in ddScript.
const ddBlock = 64 << 10

const ddScript = `dd if="$1" of="$2" bs=65536 skip="$3" seek="$3" count="$4" conv=notrunc 2>/dev/null`

// copyRange puts a part of the new version in place. The instance copies a large file's whole
// blocks itself, if it can, which saves a second upload.
func (j *job) copyRange(to fileSystem, d *draft, out file, start, end int64) error {
	first, last := (start+ddBlock-1)/ddBlock, (end+ddBlock-1)/ddBlock
	if !j.Upload || d.info.Size <= smallFileSize || first >= last {
		return j.sendRange(to, d, out, start, end)
	}
	if err := j.sendRange(to, d, out, start, first*ddBlock); err != nil {
		return err
	}
	// An interrupt must not stop this halfway.
	_, err := to.run(context.WithoutCancel(j.life), ddScript,
		d.name, d.step.To, strconv.FormatInt(first, 10), strconv.FormatInt(last-first, 10))
	if errors.Is(err, errNoCommands) {
		return j.sendRange(to, d, out, first*ddBlock, end)
	}
	return err
}

// sendRange sends an upload's source again, which is many times faster than fetching the draft,
// unless the source has changed since.
func (j *job) sendRange(to fileSystem, d *draft, out file, start, end int64) error {
	if start >= end {
		return nil
	}
	unchanged := func() bool {
		now, err := j.here.Stat(d.step.From)
		return err == nil && sameVersion(now, d.info) && !isUnsettled(now) && d.earlyBytes == 0
	}
	if j.Upload && unchanged() && copyInto(out, j.here, d.step.From, start, end) == nil && unchanged() {
		return nil
	}
	return copyInto(out, to, d.name, start, end)
}

func copyInto(out file, from fileSystem, name string, start, end int64) error {
	in, err := from.open(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	buffer := make([]byte, min(end-start, smallFileSize))
	n, err := io.CopyBuffer(io.NewOffsetWriter(out, start), io.NewSectionReader(in, start, end-start), buffer)
	if err == nil && n < end-start {
		return io.ErrUnexpectedEOF
	}
	return err
}
