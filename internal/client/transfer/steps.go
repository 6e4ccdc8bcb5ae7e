package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/pace"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// start is the first task. It plans the whole copy before anything is written.
func (j *job) start(s *session) (err error) {
	if j.toStdout() {
		return j.startStream(s)
	}
	if j.plan, err = j.makePlan(s); err != nil {
		return err
	}
	if j.DryRun {
		return j.listPlan()
	}
	if j.Update {
		resume := s.pauseStallTimer()
		err = pace.Sleep(j.life, untilTimesSettle(j.plan))
		resume()
		if err != nil {
			return err
		}
	}
	j.sweep(j.destination(s))
	j.journal.begin(j.plan.NewFolder && len(j.plan.Steps) == 1 && j.plan.Steps[0].Existing != nil)
	for step := range j.plan.All() {
		j.progress.expect(step, 1)
	}
	j.schedule(j.plan.Steps)
	return nil
}

// untilTimesSettle is the rest of the second in which a source last changed. Another change within that second
// would leave its time as SFTP shows it, and so the next update would pass over the file.
func untilTimesSettle(made plan.Plan) (wait time.Duration) {
	for step := range made.All() {
		rest := time.Until(step.Info.ModTime().Truncate(time.Second).Add(time.Second + fineSettlingTime))
		if step.Info.Mode.IsRegular() && !step.Unchanged && rest < settlingTime {
			wait = max(wait, rest)
		}
	}
	return wait
}

func (j *job) makePlan(s *session) (plan.Plan, error) {
	request := plan.Request{
		Sources:     j.Sources,
		Destination: j.Destination,
		IntoFolder:  j.IntoFolder,
		Recursive:   j.Recursive,
		Links:       j.Links,
		Update:      j.Update,
		Modes:       j.Preserve && !j.here.isWindows() && !s.files.isWindows(),
		Exclude:     j.Exclude,
		Patterns:    !j.Upload || j.here.isWindows(),
		Distrust:    !j.Upload,
		IsOwnCopy:   func() bool { return j.isOwnCopy(s) },
	}
	if !j.Upload {
		request.ValidName = isPlainName
	} else if s.files.isWindows() {
		request.ValidName = func(name string) bool { return !strings.ContainsAny(name, `\:`) }
	}
	if j.here.isWindows() && j.Upload {
		request.Sources = nil
		for _, source := range j.Sources {
			request.Sources = append(request.Sources, strings.ReplaceAll(source, `\`, "/"))
		}
	} else if j.here.isWindows() {
		request.Destination = strings.ReplaceAll(j.Destination, `\`, "/")
	}

	made, err := plan.Make(j.life, request, j.source(s), j.destination(s))
	if err != nil {
		return made, err
	}
	for step := range made.All() {
		needsTime := j.Preserve && step.Info.Mode.IsDir() || j.keepsTimes() && step.Info.Mode.IsRegular()
		if step.Err == nil && !step.Unchanged && needsTime && !j.canKeep(step.Info.ModTime()) {
			step.Err, step.Children = plan.About("keep the time of", step.From, errTime), nil
		}
	}
	// The errors of a session that has died say nothing of the files.
	for step := range made.All() {
		if step.Err != nil {
			if s.broken() {
				return made, context.Cause(s.life)
			}
			break
		}
	}
	return made, nil
}

// isOwnCopy reports whether an earlier run of this command made the destination. If that
// run put something there and it is empty now, the user has made it again, to copy into.
func (j *job) isOwnCopy(s *session) bool {
	if earlier := j.journal.earlier; !earlier.MadeDestination || earlier.LeftEmpty {
		return earlier.MadeDestination
	}
	contents, _ := j.destination(s).List(j.Destination)
	return len(contents) > 0
}

// listPlan is a dry run.
func (j *job) listPlan() error {
	for step := range j.plan.All() {
		var line string
		switch {
		case step.Err != nil:
			j.fail(step.From, step.Err)
		case step.Unchanged:
			j.result.Unchanged++
		case step.Info.Mode.IsDir():
			if step.Existing == nil {
				line = "mkdir " + quote(step.To)
			}
		default:
			verb := "copy"
			if step.Existing != nil {
				verb = "replace"
			}
			line = fmt.Sprintf("%s %s -> %s", verb, quote(step.From), quote(step.To))
			j.result.Files++
			j.result.Bytes += bytesOf(step)
		}
		if line == "" {
			continue
		}
		if _, err := fmt.Fprintln(j.Stdout, line); err != nil {
			return plan.About("write", "-", err)
		}
	}
	return nil
}

// quote makes a name one printable word.
func quote(name string) string {
	if safetext.Printable(name) != name || strings.ContainsAny(name, ` "\`) {
		return strconv.Quote(name)
	}
	return name
}

// schedule makes each step's task only when its turn comes, since there may be a great many.
func (j *job) schedule(steps []*plan.Step) {
	j.queue.feed(func() (task, bool) {
		if len(steps) == 0 {
			return task{}, false
		}
		step := steps[0]
		steps = steps[1:]
		return j.taskFor(step), true
	})
}

func (j *job) taskFor(step *plan.Step) task {
	return task{
		weight: min(bytesOf(step), smallFileSize),
		run: func(s *session) error {
			err := j.take(s, step)
			if err == nil {
				j.progress.expect(step, -1)
			}
			return err
		},
		failed: func(_ *session, err error) {
			j.progress.expect(step, -1)
			for below := range step.Contents() {
				j.progress.expect(below, -1)
			}
			j.fail(step.From, err)
		},
	}
}

// take performs a step, or queues the tasks that will.
func (j *job) take(s *session, step *plan.Step) error {
	to := j.destination(s)
	if step.Err != nil {
		return step.Err
	}
	if err := j.checkSameName(to, step); err != nil {
		return err
	}
	finished, err := j.wasFinished(s, step)
	switch {
	case err != nil:
		return err
	case step.Info.Mode.IsDir():
		return j.makeFolder(s, step)
	case step.Unchanged, finished:
		j.count(func(r *Result) { r.Unchanged++ })
		return nil
	case step.Info.IsLink():
		j.later(&j.links, step, func(s *session) error { return j.makeLink(j.destination(s), step) })
		return nil
	}
	return j.copyFile(s, step)
}

func (j *job) later(tasks *[]task, step *plan.Step, run func(*session) error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	*tasks = append(*tasks, task{run: run, failed: func(_ *session, err error) { j.fail(step.From, err) }})
}

var errTwin = errors.New("that disk takes its name for that of another source")

// checkSameName asks the disk whether two names are one, with a file that ends in each.
func (j *job) checkSameName(to fileSystem, step *plan.Step) error {
	if step.Twin == "" {
		return nil
	}
	prefix := path.Dir(step.To) + "/." + newSuffix()[:8]
	probe, err := to.open(prefix+step.Twin, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return plan.About("write", step.To, err)
	}
	_ = probe.Close()
	defer func() { _ = to.remove(prefix + step.Twin) }()
	_, err = to.Lstat(prefix + path.Base(step.To))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return plan.About("copy", step.From, cmp.Or(err, fmt.Errorf("%w, %q", errTwin, step.Twin)))
}

func (j *job) makeFolder(s *session, step *plan.Step) error {
	to := j.destination(s)
	existing := step.Existing
	if existing == nil {
		// Another source, or a session that broke, may have just made it.
		mkdirErr := to.mkdir(step.To, j.sourceMode(s, step.Info)|0o700)
		made, err := to.Lstat(step.To)
		if err != nil || !made.Mode.IsDir() {
			return plan.About("make the folder", step.To, cmp.Or(mkdirErr, err, fs.ErrExist))
		}
		existing = &made
		j.journal.noteFolder(j.plan.NewFolder && step == j.plan.Steps[0])
	}

	// The setgid bit that a folder inherits decides the group of all that is put in it.
	current := existing.Mode & (fs.ModePerm | fs.ModeSetgid | fs.ModeSticky)
	mode := j.sourceMode(s, step.Info) | step.Info.Mode&fs.ModeSticky | current&fs.ModeSetgid
	switch {
	case step.Existing != nil && !j.Preserve:
		mode = current
	case !j.Upload && !j.Preserve:
		mode &= current | fs.ModeSticky // As with scp, the umask applies only here.
	}
	if open := mode | 0o700; open != current && (step.Existing == nil || j.Preserve) {
		// Not every disk has modes, so only a broken session is a failure.
		if err := to.chmod(step.To, open); err == nil {
			current = open
		} else if s.broken() {
			return err
		}
	}
	if j.Preserve || step.Existing == nil && mode&0o700 != 0o700 {
		j.later(&j.folders, step, func(s *session) error {
			return j.finishFolder(s, step, current, mode)
		})
	}
	j.schedule(step.Children)
	return nil
}

func (j *job) finishFolder(s *session, step *plan.Step, current, mode fs.FileMode) error {
	to := j.destination(s)
	var err error
	if j.Preserve {
		err = j.setTimes(to, step.To, step.Info)
	}
	if mode != current {
		modeErr := to.chmod(step.To, mode)
		if modeErr != nil && (j.Preserve || s.broken()) {
			err = cmp.Or(err, modeErr)
		}
	}
	return plan.About("set the mode and time of", step.To, err)
}

// makeLink comes after all files, so that none can be written through it.
func (j *job) makeLink(to fileSystem, step *plan.Step) error {
	name := draftName(step.To, j.journal.suffix)
	_ = to.remove(name) // An earlier try may have left it.
	if err := to.symlink(step.LinkTarget, name); err != nil {
		return plan.About("make the link", step.To, err)
	}
	if to.rename(name, step.To) != nil { // Not every disk can rename.
		_ = to.remove(name)
		if step.Existing != nil {
			_ = to.remove(step.To)
		}
		if err := to.symlink(step.LinkTarget, step.To); err != nil {
			return plan.About("make the link", step.To, err)
		}
	}
	j.journal.noteContents()
	j.count(func(r *Result) { r.Files++ })
	return nil
}
