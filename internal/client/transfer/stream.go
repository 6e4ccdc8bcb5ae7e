package transfer

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// stream writes files to the standard output, one after another. The bytes must come in
// order, so it uses one session.
type stream struct {
	job   *job
	steps []*plan.Step // those still to do
	// Of the first step: the source as it was at the start, and how much of it has been written.
	info    plan.Info
	written int64
	sum     hash.Hash
	// unsettled says that the source could have changed at the start without its time showing it.
	unsettled bool
}

func (j *job) startStream(s *session) error {
	request := plan.Request{Sources: j.Sources, Exclude: j.Exclude, Patterns: true}
	steps := plan.Files(j.life, request, s.files)
	if s.broken() {
		return io.ErrUnexpectedEOF
	}
	if j.DryRun {
		j.plan = plan.Plan{Steps: steps}
		return j.listPlan()
	}
	(&stream{job: j, steps: steps}).schedule()
	return nil
}

func (t *stream) schedule() {
	if len(t.steps) == 0 {
		return
	}
	step := t.steps[0]
	next := func() {
		t.steps = t.steps[1:]
		t.written = 0
		t.schedule()
	}
	t.job.queue.add(task{
		quiet: true, // The reader may be slow.
		run: func(s *session) error {
			err := t.send(s, step)
			if err == nil {
				next()
			}
			return err
		},
		failed: func(_ *session, err error) {
			t.job.fail(step.From, err)
			if about, ok := errors.AsType[*plan.PathError](err); !ok || about.Verb != "write" {
				next()
			}
		},
	})
}

// send carries on from where a session that broke left off.
func (t *stream) send(s *session, step *plan.Step) error {
	if step.Err != nil {
		return step.Err
	}
	in, err := s.files.open(step.From, os.O_RDONLY, 0)
	if err != nil {
		return plan.About("read", step.From, err)
	}
	defer func() { _ = in.Close() }()
	if t.written == 0 {
		if read, err := readSmall(in, step); !errors.Is(err, errNotSmall) {
			return t.sendWhole(step, read, err)
		}
		if t.info, err = describe(in.Stat()); err != nil {
			return plan.About("read", step.From, err)
		}
		t.sum, t.unsettled = sha256.New(), isUnsettled(t.info)
	}

	buffer := make([]byte, smallFileSize)
	for t.written < t.info.Size {
		piece := buffer[:min(int64(len(buffer)), t.info.Size-t.written)]
		if err := readFull(in, piece, t.written); err != nil {
			return plan.About("read", step.From, err)
		}
		if err := t.write(piece); err != nil {
			return err
		}
		t.sum.Write(piece)
	}
	return plan.About("read", step.From, t.check(s, in, step))
}

func (t *stream) sendWhole(step *plan.Step, read version, err error) error {
	if err != nil {
		return plan.About("read", step.From, err)
	}
	if err := t.write(read.content); err != nil {
		return err
	}
	t.finished(step, read.info, read.grew)
	return nil
}

// write does not wait for a reader that has stalled once the copy is stopped.
func (t *stream) write(piece []byte) error {
	written := make(chan error, 1)
	go func() {
		_, err := t.job.Stdout.Write(piece)
		written <- err
	}()
	select {
	case err := <-written:
		t.written += int64(len(piece))
		t.job.progress.total.Add(int64(len(piece)))
		t.job.progress.done.Add(int64(len(piece)))
		return plan.About("write", "-", err)
	case <-t.job.life.Done():
		return plan.About("write", "-", t.job.life.Err())
	}
}

// check can only report a change, since what was written cannot be taken back.
func (t *stream) check(s *session, in file, step *plan.Step) error {
	now, err := describe(in.Stat())
	if err != nil {
		return err
	}
	grew, err := checkGrowth(t.info, now)
	if err != nil {
		return err
	}
	digest, err := s.files.digest(t.job.life, step.From, t.info.Size)
	if errors.Is(err, errNoCommands) && (grew || t.unsettled) {
		digest, err = digestOf(t.job.life, in, t.info.Size)
	}
	if err != nil && !errors.Is(err, errNoCommands) {
		return err
	}
	if err == nil && digest != hex.EncodeToString(t.sum.Sum(nil)) {
		return errChanged
	}
	t.finished(step, t.info, grew)
	return nil
}

func (t *stream) finished(step *plan.Step, info plan.Info, grew bool) {
	if grew {
		t.job.noticeGrowth(step, info)
	}
	t.job.count(func(r *Result) {
		r.Files++
		r.Bytes += info.Size
	})
}
