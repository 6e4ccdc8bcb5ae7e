package transfer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

const (
	// chunkSize is the largest read that every SFTP server must take.
	chunkSize = 32 << 10

	// smallFileSize is the most that is copied in one go, by one session.
	smallFileSize = 1 << 20

	// settlingTime is how recently a file may have changed and be able to change again with
	// the same time. SFTP gives times to the second, and the two clocks may differ.
	settlingTime = 10 * time.Second

	// fineSettlingTime is the same for a time with a fraction, which the kernel moves on every few milliseconds.
	fineSettlingTime = 100 * time.Millisecond
)

var (
	errChanged  = errors.New("it changed during the copy")
	errNotSmall = errors.New("it is not a small file")
)

// copyFile copies a small file, or queues the chunks of a large one.
func (j *job) copyFile(s *session, step *plan.Step) error {
	read, err := j.fetch(s, step)
	if errors.Is(err, errNotSmall) {
		j.startLargeFile(step)
		return nil
	}
	if err != nil {
		return plan.About("read", step.From, err)
	}

	d, err := j.newDraft(s, step, read.info)
	if err != nil {
		return err
	}
	if read.unsettled {
		d.earlyBytes = read.info.Size
	}
	j.dropRecord(s, step)
	to := j.destination(s)
	out, err := j.create(to, d)
	if err != nil {
		return err
	}
	_, err = out.WriteAt(read.content, 0)
	if err = plan.About("write", step.To, cmp.Or(err, out.Sync(), out.Close())); err == nil {
		err = j.publish(s, d)
	}
	if err != nil {
		discard(to, d, err)
		return err
	}
	if read.grew {
		j.noticeGrowth(step, read.info)
	}
	j.progress.total.Add(read.info.Size)
	j.progress.done.Add(read.info.Size)
	return nil
}

// discard removes a draft that failed, which on a full disk is also what frees it.
func discard(to fileSystem, d *draft, err error) {
	if !errors.Is(err, errKeepDraft) {
		_ = to.remove(d.name)
	}
}

func (j *job) noticeGrowth(step *plan.Step, copied plan.Info) {
	j.notice("%q is growing; its first %d bytes were copied", step.From, copied.Size)
}

// A version is a small file's contents at one time.
type version struct {
	content []byte
	info    plan.Info
	grew    bool // since then
	// unsettled says that the file could change again and keep its size and time.
	unsettled bool
}

func (j *job) fetch(s *session, step *plan.Step) (version, error) {
	if step.Info.Size > smallFileSize {
		return version{}, errNotSmall
	}
	in, err := j.source(s).open(step.From, os.O_RDONLY, 0)
	if err != nil {
		return version{}, err
	}
	read, err := readSmall(in, step)
	// A session that broke can look like the end of the file, but then the close fails.
	return read, cmp.Or(err, in.Close())
}

// readSmall returns one version of a file. Where its size and time leave that in doubt, it
// reads the file again.
func readSmall(in file, step *plan.Step) (version, error) {
	before := step.Info
	if before.Size > smallFileSize {
		return version{}, errNotSmall
	}
	unsettled := isUnsettled(before)
	content, info, err := readToEnd(in, before.Size)
	if err != nil {
		return version{}, err
	}
	size := int64(len(content))
	// The kernel's own files have sizes and times that mean nothing.
	madeUp := strings.HasPrefix(step.From, "/proc/") || strings.HasPrefix(step.From, "/sys/")
	if madeUp || size == info.Size && sameVersion(before, info) && !unsettled {
		info.Size = size
		return version{content: content, info: info}, nil
	}

	again, latest, err := readToEnd(in, info.Size)
	if err != nil {
		return version{}, err
	}
	stoodStill := len(again) == len(content) && (size == latest.Size || latest.Size == 0 && size > 0)
	wasAppendedTo := size >= before.Size && latest.Size > size
	if !bytes.HasPrefix(again, content) || !stoodStill && !wasAppendedTo {
		return version{}, errChanged
	}
	info.Size = size
	return version{content: content, info: info, grew: latest.Size > size, unsettled: true}, nil
}

// maxUnsized is the most that is read of a file whose size says nothing, such as one in /proc.
const maxUnsized = 64 << 20

// readToEnd does not stop at the expected size, and describes the file afterwards.
func readToEnd(in file, expected int64) ([]byte, plan.Info, error) {
	var content []byte
	for room := int(min(expected, smallFileSize)) + 1; len(content) <= maxUnsized; room = chunkSize {
		content = slices.Grow(content, room)
		n, err := in.ReadAt(content[len(content):len(content)+room], int64(len(content)))
		content = content[:len(content)+n]
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			return nil, plan.Info{}, err
		}
		if !ended && len(content) <= smallFileSize {
			continue
		}
		info, err := describe(in.Stat())
		if err != nil || ended {
			return content, info, err
		}
		if info.Size > smallFileSize {
			return nil, info, errNotSmall
		}
	}
	return nil, plan.Info{}, fmt.Errorf("it gives no size, and holds more than %d MiB", maxUnsized>>20)
}

func sameVersion(a, b plan.Info) bool {
	return a.Size == b.Size && a.Modified == b.Modified && a.Changed == b.Changed
}

// isUnsettled reports whether a file could change now, and keep its time.
func isUnsettled(info plan.Info) bool {
	age := time.Since(info.ModTime()).Abs()
	if info.ModTime().Nanosecond() != 0 {
		return age < fineSettlingTime
	}
	return age < settlingTime
}
