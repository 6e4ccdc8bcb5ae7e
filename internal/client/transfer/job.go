package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pkg/sftp"
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// recordLife is how long an unfinished copy can be carried on.
const recordLife = 30 * 24 * time.Hour

// Copy is a request, with all that it needs.
type Copy struct {
	Request
	Connector  Connector
	InstanceID string
	State      statedir.Dir
	Stdout     io.Writer // for a dry run's list, and for the destination "-"
	Bar        *Bar      // nil for none
	// OneOfMany keeps the record of a copy that is complete, so that a run that carries the others on passes over it.
	OneOfMany bool
	Logger    *zap.Logger
}

// Result is how a copy went.
type Result struct {
	Files     int // copied, links included
	Bytes     int64
	Unchanged int // passed over
	Took      time.Duration

	// Notices are what the user should know of files that were copied.
	Notices []string
	// Failures has an error for each file that was not.
	Failures []error
	// Err is why the copy stopped early, if it did.
	Err error
	// Forget removes the record that OneOfMany has kept. It is nil if there is none.
	Forget func()
}

type job struct {
	Copy
	here     fileSystem
	queue    *queue
	progress *progress
	life     context.Context // ends when the copy is stopped
	abort    context.CancelCauseFunc

	records statedir.Dir
	journal *journal

	// plan is set by the first task, before any other runs.
	plan plan.Plan

	// These are for files that are written in place.
	linkCandidates func() map[string]*linkCandidates
	inodeLocks     sync.Map     // see lockInode
	overwriting    atomic.Int32 // how many are being written
	damaged        sync.Map     // an error for each that is part old and part new, by its path

	mu      sync.Mutex
	result  Result
	links   []task // for when no more files will be written
	folders []task // for when their contents are in place
	large   map[*largeFile]struct{}
}

// Run copies. Like scp it carries on past a file that fails.
func (c Copy) Run(ctx context.Context) Result { return c.run(ctx, local{}, c.Connector.open) }

func (c Copy) run(ctx context.Context, here fileSystem, open func(context.Context, bool) (*session, error)) Result {
	began := time.Now()
	j := &job{
		Copy:     c,
		here:     here,
		queue:    newQueue(),
		progress: &progress{},
		records:  c.State.Sub("copies"),
		large:    map[*largeFile]struct{}{},
	}
	if c.Bar != nil {
		c.Bar.add(j.progress)
	}
	j.life, j.abort = context.WithCancelCause(ctx)
	defer j.abort(nil)
	j.records.Sweep(recordLife)
	j.journal = openJournal(j.records, j.commandDigest(j.Preserve))
	j.journal.takeOver(j.commandDigest(!j.Preserve))
	j.linkCandidates = sync.OnceValue(func() map[string]*linkCandidates { return groupLinkCandidates(j.plan) })

	j.queue.add(task{run: j.start, failed: func(_ *session, err error) { j.fail(c.Destination, err) }, quiet: true})
	j.queue.whenEmpty = []func(){
		func() { j.queue.add(j.links...) },
		func() { j.queue.add(j.folders...) },
	}
	p := pool{
		open:        open,
		queue:       j.queue,
		progress:    j.progress,
		logger:      c.Logger,
		limit:       c.Sessions,
		noSpare:     c.NoSpare,
		window:      downloadWindow,
		overwriting: &j.overwriting,
	}
	if c.Upload {
		p.window = uploadWindow
	}
	j.finish(p.run(j.life))
	j.result.Took = time.Since(began)
	return j.result
}

// finish comes when no task is running.
func (j *job) finish(err error) {
	for unfinished := range j.large {
		unfinished.suspend()
	}
	for _, damage := range j.damaged.Range {
		j.result.Failures = append(j.result.Failures, damage.(error))
	}
	complete := err == nil && len(j.result.Failures) == 0
	j.journal.close(complete && !j.OneOfMany)
	if complete && j.OneOfMany && j.journal.list != nil {
		j.result.Forget = j.journal.forgetter()
	}
	switch {
	case errors.Is(err, context.Canceled):
		j.result.Err = &hint.Error{Problem: "interrupted", Hint: "Run the same command again to carry on from here."}
	case !errors.Is(err, syscall.ENOSPC): // That is among the failures already.
		j.result.Err = err
	}
}

func (j *job) source(s *session) fileSystem {
	if j.Upload {
		return j.here
	}
	return s.files
}

func (j *job) destination(s *session) fileSystem {
	if j.Upload {
		return s.files
	}
	return j.here
}

// keepsTimes is also true of an update, whose next run needs them.
func (j *job) keepsTimes() bool { return j.Preserve || j.Update }

func (j *job) count(change func(*Result)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.result)
}

func (j *job) notice(format string, values ...any) {
	j.count(func(r *Result) { r.Notices = append(r.Notices, fmt.Sprintf(format, values...)) })
}

// fail reports a file that was not copied, with the hint that fits.
func (j *job) fail(path string, err error) {
	if errors.Is(err, errKeepDraft) {
		return
	}
	if j.life.Err() != nil && !errors.Is(err, syscall.ENOSPC) {
		return // The interrupt caused it. If not, the next run reports it.
	}
	failure := explain(path, err)
	j.count(func(r *Result) { r.Failures = append(r.Failures, failure) })
	if errors.Is(err, syscall.ENOSPC) {
		j.abort(err)
	}
}

func explain(path string, err error) *hint.Error {
	if explained, ok := errors.AsType[*hint.Error](err); ok {
		return explained
	}
	about, named := errors.AsType[*plan.PathError](err)
	if !named {
		about, _ = errors.AsType[*plan.PathError](plan.About("copy", path, err))
	}
	failure := &hint.Error{Problem: about.Error(), Hint: "Check the path, and its permissions."}
	status, _ := errors.AsType[*sftp.StatusError](err)
	switch {
	case errors.Is(err, errChanged):
		failure.Hint = "Copy it again when nothing is writing to it. An existing copy is unchanged."
	case errors.Is(err, syscall.EPIPE):
		failure.Hint = "Whatever was reading the output has stopped."
	case errors.Is(err, errTwin):
		failure.Hint = "Copy it by itself under another name, or leave it out with --exclude."
	case errors.Is(err, errHardLink):
		failure.Hint = "Remove one of the two at the destination, and copy again."
	case errors.Is(err, errTime):
		failure.Hint = "Copy it without -p and -u, or give it another time."
	case status != nil && status.FxCode() == sftp.ErrSSHFxFailure && about.Verb == "write":
		// SFTP has no code for a full disk.
		const likely = "the server failed, as it does when a disk is full"
		failure.Problem = strings.Replace(failure.Problem, status.Error(), likely, 1)
		failure.Hint = "Check the free space and quota on the instance. An existing file is unchanged."
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		failure.Hint = "Free some space at the destination. An existing file is unchanged."
	case errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(about.Path, "~"):
		failure.Hint = "Only your own ~ is understood. Write the whole path."
	}
	return failure
}
