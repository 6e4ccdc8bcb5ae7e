package transfer

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// journalSettlingTime is settlingTime for the journal, which compares only one side's times.
const journalSettlingTime = 2 * time.Second

// journal lets a later run of the same command pass over the files that this one
// finishes. It is a header, which has the version, and a list that only grows.
type journal struct {
	dir    statedir.Dir // empty if the same command is running already
	name   string
	unlock func()
	suffix string

	earlier  journalHeader
	replaced *journal // see takeOver
	// finished has what earlier runs copied: the copy's stamp, and any inode time of the source, by sourceKey.
	finished map[string]string
	// settled is the time after which a source could change again and keep its time.
	settled time.Time

	list *os.File // nil until begin

	mu     sync.Mutex
	header journalHeader
}

type journalHeader struct {
	// MadeDestination is whether the destination is itself the copy of a folder. Once
	// it exists, the same command would otherwise mean a copy inside it.
	MadeDestination bool `json:"made_destination"`
	// LeftEmpty is whether nothing has been put in that folder yet.
	LeftEmpty bool `json:"left_empty,omitempty"`
	// Suffix is that of the drafts. A later run that takes it over replaces any that are left.
	Suffix string `json:"suffix"`
}

// commandDigest is the same for runs that copy the same things to the same place.
func (j *job) commandDigest(preserve bool) string {
	parts := []string{j.InstanceID, j.user(), fmt.Sprint(j.Upload, j.Recursive, preserve), j.Destination}
	parts = append(parts, j.Sources...)
	locals := []string{j.Destination}
	if j.Upload {
		locals = j.Sources
	}
	for _, local := range locals {
		absolute, _ := filepath.Abs(local)
		parts = append(parts, absolute)
	}
	return statedir.Name(parts...)
}

func openJournal(dir statedir.Dir, name string) *journal {
	j := &journal{name: name, finished: map[string]string{}, settled: time.Now().Add(-journalSettlingTime)}
	var err error
	if j.unlock, err = dir.TryLock(name); err == nil {
		j.dir = dir
		j.read()
	}
	j.suffix = cmp.Or(j.earlier.Suffix, newSuffix())
	return j
}

// takeOver carries on in the folder that the same command made with or without -p. Its list of finished files is not
// taken, since those have other times and modes.
func (j *journal) takeOver(name string) {
	if j.dir == "" || j.earlier.MadeDestination {
		return
	}
	other := openJournal(j.dir, name)
	defer other.unlock()
	if other.earlier.MadeDestination {
		j.earlier.MadeDestination, j.earlier.LeftEmpty = true, other.earlier.LeftEmpty
		j.replaced = other
	}
}

// maxListSize holds over three million files. Without its list, a run copies them again.
const maxListSize = 256 << 20

func (j *journal) read() {
	var err error
	if j.earlier, err = statedir.Load[journalHeader](j.dir, j.headerName()); err != nil {
		return
	}
	list, err := bounded.ReadFile(j.listPath(), maxListSize)
	if err != nil {
		return
	}
	// A line that a crash has torn matches no file.
	for line := range bytes.Lines(list) {
		source, stamp, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), " ")
		j.finished[source] = stamp
	}
}

func (j *journal) headerName() string { return j.name + ".json" }
func (j *journal) listPath() string   { return j.dir.Path(j.name + ".finished") }

// begin comes before anything is written. carriesOn says that the destination is the folder
// that an earlier run made.
func (j *journal) begin(carriesOn bool) {
	j.header = journalHeader{Suffix: j.suffix, MadeDestination: carriesOn, LeftEmpty: carriesOn && j.earlier.LeftEmpty}
	if statedir.Save(j.dir, j.headerName(), j.header) == nil {
		j.list, _ = os.OpenFile(j.listPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if j.replaced != nil {
			j.replaced.remove()
		}
	}
}

func (j *journal) change(edit func(*journalHeader)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	before := j.header
	edit(&j.header)
	if j.header != before {
		_ = statedir.Save(j.dir, j.headerName(), j.header)
	}
}

// noteFolder is told of each new folder, and whether it is the destination itself.
func (j *journal) noteFolder(isDestination bool) {
	j.change(func(header *journalHeader) {
		header.MadeDestination = header.MadeDestination || isDestination
		header.LeftEmpty = isDestination
	})
}

func (j *journal) noteContents() { j.change(func(header *journalHeader) { header.LeftEmpty = false }) }

func stamp(info plan.Info) string { return fmt.Sprint(info.Size, "@", info.Modified) }

func sourceKey(step *plan.Step, source plan.Info) string {
	return statedir.Name(step.From, stamp(source))
}

// note records a finished file.
func (j *journal) note(to plan.FS, step *plan.Step, source plan.Info) {
	j.noteContents()
	if j.list == nil || source.ModTime().After(j.settled) {
		return
	}
	if copied, err := to.Stat(step.To); err == nil {
		_, _ = fmt.Fprintln(j.list, sourceKey(step, source), stamp(copied), source.Changed)
	}
}

// holds reports whether an earlier run finished a file, and no size or time has changed since.
func (j *journal) holds(step *plan.Step) bool {
	if step.Existing == nil || len(j.finished) == 0 {
		return false
	}
	copied, changed, _ := strings.Cut(j.finished[sourceKey(step, step.Info)], " ")
	return copied == stamp(*step.Existing) && (changed == "" || changed == fmt.Sprint(step.Info.Changed))
}

// close removes the journal of a copy that is complete, so that the next starts afresh.
func (j *journal) close(complete bool) {
	defer j.unlock()
	if j.list == nil {
		return
	}
	_ = j.list.Close()
	if complete {
		j.remove()
	}
}

func (j *journal) remove() {
	_ = os.Remove(j.listPath())
	_ = os.Remove(j.dir.Path(j.headerName()))
}

// forgetter returns a remove that does not keep the list of files in memory.
func (j *journal) forgetter() func() { return (&journal{dir: j.dir, name: j.name}).remove }
