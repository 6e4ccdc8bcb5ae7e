package transfer

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// draft is a file on its way, under a temporary name beside its final one.
type draft struct {
	step *plan.Step
	info plan.Info // of the source, as it was when the copy began
	name string
	// existing is the regular file that it will replace, or nil.
	existing *plan.Info
	mode     fs.FileMode // the final one
	// made is the draft as it was created, for its owner and mode.
	made plan.Info
	// earlyBytes is how much was read while the source could change without its time showing it.
	earlyBytes int64

	// publishing is set once it may have been given its final name, and inPlace once a rename is ruled out.
	publishing, inPlace bool
	// attributeErr says that the published file lacks its time or mode.
	attributeErr error
}

// newSuffix makes a copy's temporary names its own, and hard to guess.
func newSuffix() string { return strings.ToLower(rand.Text()[:12]) }

const draftPrefix = ".ssm-proxy-"

func draftName(final, suffix string) string {
	return path.Join(path.Dir(final), draftPrefix+suffix+"-"+statedir.Name(path.Base(final))[:12]+".partial")
}

// newDraft checks that the final name may be written.
func (j *job) newDraft(s *session, step *plan.Step, info plan.Info) (*draft, error) {
	d := &draft{step: step, info: info, name: draftName(step.To, j.journal.suffix), mode: j.sourceMode(s, info)}
	if step.Existing == nil || step.Existing.IsLink() {
		if !j.Upload && !j.Preserve {
			d.mode |= 0o200 // as scp's downloads
		}
		return d, nil
	}

	// A rename would get past a file's own protection.
	probe, err := j.destination(s).open(step.To, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	if err != nil {
		return nil, plan.About("write", step.To, err)
	}
	existing, err := describe(probe.Stat())
	if err := cmp.Or(err, probe.Close()); err != nil {
		return nil, plan.About("write", step.To, err)
	}
	j.replaces(d, existing)
	return d, nil
}

func (j *job) replaces(d *draft, existing plan.Info) {
	d.existing = &existing
	if !j.Preserve {
		d.mode = existing.Mode.Perm()
	}
}

// sourceMode leaves out the bits with which Windows says only that a file is not read-only.
func (j *job) sourceMode(s *session, info plan.Info) fs.FileMode {
	if j.source(s).isWindows() {
		return info.Mode.Perm() &^ 0o022
	}
	return info.Mode.Perm()
}

// draftMode is the mode that the draft has until it is whole.
func (d *draft) draftMode() fs.FileMode {
	if d.existing != nil {
		return 0o600 // Its group is not yet the right one.
	}
	return d.mode | 0o600
}

// create opens the draft, empty, and readable by nobody who may not read the final file.
func (j *job) create(to fileSystem, d *draft) (file, error) {
	perm := d.draftMode()
	// It is never opened if it exists: it may be left from an earlier try, but also be somebody's link.
	const anew = os.O_RDWR | os.O_CREATE | os.O_EXCL
	out, err := to.open(d.name, anew, perm)
	if err != nil && to.remove(d.name) == nil {
		out, err = to.open(d.name, anew, perm)
	}
	if err != nil {
		return nil, plan.About("write", d.step.To, err)
	}
	if d.made, err = describe(out.Stat()); err != nil {
		_ = out.Close()
		return nil, plan.About("write", d.step.To, err)
	}
	if d.existing == nil && !j.Preserve {
		// A server that ignores the mode gives no x bit, so the umask is read from the r bits too.
		allowed := d.made.Mode.Perm()
		d.mode &= allowed | allowed&0o444>>2
		perm = d.draftMode()
	}
	// Not every disk has modes.
	if perm != d.made.Mode.Perm() && out.Chmod(perm) == nil {
		d.made.Mode = perm
	}
	return out, nil
}
