package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// readFull reads a part of a file that was there at the start, so an early end means a change.
func readFull(in io.ReaderAt, part []byte, offset int64) error {
	n, err := in.ReadAt(part, offset)
	switch {
	case n == len(part):
		return nil
	case errors.Is(err, io.EOF):
		return errChanged
	}
	return err
}

// checkGrowth fails if a source's size or time shows any change but growth.
func checkGrowth(before, now plan.Info) (grew bool, err error) {
	grew = now.Size > before.Size
	if !grew && (now.Size != before.Size || now.Modified != before.Modified) {
		return false, errChanged
	}
	return grew, nil
}

// checkSource makes sure that the draft is one version of the source, or the start of one
// that has only been added to.
func (f *largeFile) checkSource(s *session, in, out file) (grew bool, err error) {
	now, err := describe(in.Stat())
	if err != nil {
		return false, err
	}
	if grew, err = checkGrowth(f.info, now); err != nil {
		return false, err
	}
	same, err := f.matchesSource(s, in, out, now)
	if err == nil && !same {
		err = errChanged
	}
	return grew, err
}

// matchesSource compares digests. Where the instance gives none, it reads again every byte for
// which the source's size and time prove nothing.
func (f *largeFile) matchesSource(s *session, in, out file, now plan.Info) (bool, error) {
	f.mu.Lock()
	early, reopened := f.earlyBytes, f.opens > 1
	f.mu.Unlock()
	untouched := sameVersion(now, f.info)
	if f.job.Upload && untouched && early == 0 {
		return true, nil
	}
	same, err := f.sameDigest(s, in, f.info.Size)
	noDigest := errors.Is(err, errNoCommands)
	if same || err != nil && !noDigest {
		return same, err
	}
	// The digest, and each further session, opened a download by its name, which may have moved to another file.
	moved := false
	if !f.job.Upload {
		named, err := s.files.Stat(f.step.From)
		moved = err != nil || !sameVersion(named, now)
	}
	switch {
	case moved, noDigest && !untouched:
		return f.sameBytes(s, in, out, f.info.Size)
	case !noDigest:
		return false, nil
	}
	if same, err = f.sameBytes(s, in, out, early); same && reopened && !f.job.Upload {
		return sameSamples(s, in, out, f.info.Size)
	}
	return same, err
}

// sameDigest reports whether the source and the draft begin with the same size bytes, or fails
// with errNoCommands.
func (f *largeFile) sameDigest(s *session, in file, size int64) (bool, error) {
	remoteName, localFile := f.step.From, func(ctx context.Context) (string, error) {
		return f.job.here.digest(ctx, f.name, size)
	}
	if f.job.Upload {
		// By now the source's name may be another file's, which does the copy no harm.
		remoteName, localFile = f.name, func(ctx context.Context) (string, error) { return digestOf(ctx, in, size) }
	}
	return f.job.compareDigests(s, remoteName, size, localFile)
}

// wasFinished reports whether an earlier run of this command left a file as this run would.
// Builds with fixed times change files and keep their size and time, so the digests decide.
func (j *job) wasFinished(s *session, step *plan.Step) (bool, error) {
	if step.Unchanged || !step.Info.Mode.IsRegular() || !j.journal.holds(step) {
		return false, nil
	}
	localName, remoteName := step.To, step.From
	if j.Upload {
		localName, remoteName = step.From, step.To
	}
	defer s.pauseStallTimer()()
	same, err := j.compareDigests(s, remoteName, step.Info.Size, func(ctx context.Context) (string, error) {
		return j.here.digest(ctx, localName, step.Info.Size)
	})
	if errors.Is(err, errNoCommands) {
		return true, nil
	}
	return same, j.life.Err() // After any other failure the file is copied again.
}

// compareDigests has each side work out a digest of its own file, so that next to nothing travels.
func (j *job) compareDigests(
	s *session, remoteName string, size int64, localFile func(context.Context) (string, error),
) (bool, error) {
	var here, there string
	both, ctx := errgroup.WithContext(j.life)
	both.Go(func() (err error) {
		here, err = localFile(ctx)
		return err
	})
	both.Go(func() (err error) {
		there, err = s.files.digest(j.life, remoteName, size)
		return err
	})
	err := both.Wait()
	return err == nil && here == there, err
}

// sameBytes compares the first size bytes of two files, through one session.
func (f *largeFile) sameBytes(s *session, in, out file, size int64) (bool, error) {
	var err error
	for offset := int64(0); offset < size && err == nil; offset += smallFileSize {
		err = cmp.Or(compareAt(in, out, offset, min(smallFileSize, size-offset)), f.job.life.Err())
	}
	return verdict(s, err)
}

// samples is how many chunks are compared, from the first to the last. Together they take under a second.
const samples = 16

// sameSamples is a last check of a source whose size and time are unchanged. It proves nothing about a changed one.
func sameSamples(s *session, in, out file, size int64) (bool, error) {
	var all errgroup.Group
	length := min(chunkSize, size)
	for i := range int64(samples) {
		all.Go(func() error { return compareAt(in, out, (size-length)/(samples-1)*i, length) })
	}
	all.Go(func() error { return compareAt(in, out, size-length, length) })
	return verdict(s, all.Wait())
}

// verdict distinguishes a real difference from a broken session, which can look like the end of a file.
func verdict(s *session, err error) (same bool, _ error) {
	if errors.Is(err, errChanged) && !s.broken() {
		return false, nil
	}
	return err == nil, err
}

func compareAt(a, b file, offset, length int64) error {
	var read [2][]byte
	for i, side := range []file{a, b} {
		read[i] = make([]byte, length)
		if err := readFull(side, read[i], offset); err != nil {
			return err
		}
	}
	if !bytes.Equal(read[0], read[1]) {
		return errChanged
	}
	return nil
}
