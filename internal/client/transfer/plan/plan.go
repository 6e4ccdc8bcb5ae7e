// Package plan decides what a copy puts where, as scp would. It only reads, and knows
// nothing of sessions.
package plan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Request is what to plan.
type Request struct {
	Sources     []string
	Destination string
	// IntoFolder takes a destination that does not exist, and whose path is absolute, for an empty folder.
	IntoFolder bool

	Recursive bool
	Links     bool // copy links as links
	Update    bool // pass over files whose size and time match
	Modes     bool // and, for Update, whose permissions match too
	Exclude   []string

	// Patterns says that no shell has expanded the sources.
	Patterns bool
	// Distrust keeps names that the source chose from leading out of the destination.
	Distrust bool
	// ValidName reports whether the destination can have a name. Nil allows any.
	ValidName func(string) bool
	// IsOwnCopy reports whether the destination folder is an unfinished copy of the one source,
	// rather than a place to put it. It may be nil.
	IsOwnCopy func() bool
}

// A Step is one file, folder or link to make.
type Step struct {
	From string
	Info Info // of the source
	// LinkTarget is what a link holds.
	LinkTarget string

	// To is an absolute path with no link before its last name.
	To string
	// Existing is what is there now, or nil.
	Existing *Info
	// Twin is an earlier name in the same folder that some disks take for the same one.
	Twin string

	// Unchanged is set for what Update passes over.
	Unchanged bool
	// Err is why the step cannot be taken. It then has no children.
	Err      error
	Children []*Step

	parent  *Step
	real    string // a folder's real path at the source
	matched bool   // a pattern found it, so the source chose its name
}

// A Plan is the steps of a copy. Each folder's comes before those of its contents.
type Plan struct {
	Steps []*Step
	// NewFolder says that the destination itself is the copy of the one source folder.
	NewFolder bool
}

// All yields every step.
func (p Plan) All() iter.Seq[*Step] { return (&Step{Children: p.Steps}).Contents() }

// Contents yields every step below s.
func (s *Step) Contents() iter.Seq[*Step] { return func(yield func(*Step) bool) { s.walk(yield) } }

func (s *Step) walk(yield func(*Step) bool) bool {
	for _, child := range s.Children {
		if !yield(child) || !child.walk(yield) {
			return false
		}
	}
	return true
}

func (s *Step) fail(err error) {
	s.Err = err
	s.Children = nil
}

type planner struct {
	Request
	source, destination FS
	// top is the real path of the folder that the copy goes into, or that it makes.
	top string
}

// Make plans a copy. It fails only if nothing can be copied; a step has its own error.
func Make(ctx context.Context, request Request, source, destination FS) (Plan, error) {
	p := &planner{Request: request, source: source, destination: destination}
	steps := p.expandAll(ctx)
	home, newFolder, err := p.locate(steps)
	if err != nil {
		return Plan{}, err
	}
	steps = slices.DeleteFunc(steps, p.isExcluded)
	if err := p.scan(ctx, steps); err != nil {
		return Plan{}, err
	}
	steps = slices.DeleteFunc(steps, p.isExcluded)
	if home != nil {
		home.Children = steps
		steps = []*Step{home}
	}
	p.place(ctx, steps)
	plan := Plan{Steps: steps, NewFolder: newFolder}
	refuseCollisions(plan)
	return plan, context.Cause(ctx)
}

// Files returns the files that the sources stand for, for a copy that has no destination but "-".
func Files(ctx context.Context, request Request, source FS) []*Step {
	p := &planner{Request: request, source: source}
	steps := slices.DeleteFunc(p.expandAll(ctx), p.isExcluded)
	for _, step := range steps {
		step.To = "-"
		if step.Err == nil && p.isFolder(step) {
			step.Err = About("copy", step.From, errors.New("a folder cannot go to the standard output"))
		} else if step.Err == nil {
			step.Err = p.read(step)
		}
	}
	return steps
}

// expandAll keeps a source that is named twice once.
func (p *planner) expandAll(ctx context.Context) []*Step {
	expanded := make([][]*Step, len(p.Sources))
	inParallel(ctx, p.Sources, listingsAtOnce, func(i int, operand string) { expanded[i] = p.expand(ctx, operand) })
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Concat(expanded...), func(step *Step) bool {
		again := seen[step.From]
		seen[step.From] = true
		return again
	})
}

// locate sets where each of the sources goes. A link that the user named is followed. As
// with scp, the matches of one pattern get a home if they have none.
func (p *planner) locate(steps []*Step) (home *Step, newFolder bool, err error) {
	if p.Destination == "" {
		return nil, false, &hint.Error{Problem: "the destination is empty", Hint: "Write . for this folder."}
	}
	var existing *Info
	p.top, existing, err = p.follow(p.Destination)
	if p.IntoFolder && existing == nil && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		p.top, existing = p.Destination, &Info{Mode: fs.ModeDir}
	} else if err != nil {
		return nil, false, About("write to", p.Destination, err)
	}
	isFolder := existing != nil && existing.Mode.IsDir()
	oneFolder := len(steps) == 1 && steps[0].Err == nil && p.isFolder(steps[0])
	carriesOn := isFolder && oneFolder && p.IsOwnCopy != nil && p.IsOwnCopy()
	if isFolder && !carriesOn {
		for _, step := range steps {
			step.To = p.top
			// For . and .. and / it is the contents that are copied.
			if _, name := split(step.From); isOneName(name) {
				p.name(step, p.top, name)
			}
		}
		return nil, false, nil
	}

	if existing == nil && len(p.Sources) == 1 && len(steps) > 1 {
		now := time.Now().UnixNano()
		info := Info{Mode: fs.ModeDir | 0o755, Modified: now, Accessed: now}
		return &Step{From: p.Sources[0], To: p.top, Info: info}, false, nil
	}
	// A slash at the end of a new name suits only a folder's copy.
	if len(steps) > 1 || strings.HasSuffix(p.Destination, "/") && !oneFolder {
		return nil, false, &hint.Error{Problem: fmt.Sprintf("%q is not a folder", p.Destination), Hint: "Make it first."}
	}
	for _, step := range steps {
		step.To = p.top
	}
	return nil, oneFolder, nil
}

func (p *planner) isFolder(step *Step) bool {
	if step.Info.IsLink() && !p.Links {
		info, err := p.source.Stat(step.From)
		return err == nil && info.Mode.IsDir()
	}
	return step.Info.Mode.IsDir()
}

var errBadName = errors.New("that is not a plain file name")

// name puts a step in a folder of the destination.
func (p *planner) name(step *Step, folder, name string) {
	step.To = join(folder, name)
	if step.Err == nil && p.ValidName != nil && !p.ValidName(name) {
		step.fail(About("copy", step.From, errBadName))
	}
}

// A PathError says which file an error is about, and what was being done to it.
type PathError struct {
	Verb, Path string
	Err        error
}

func (e *PathError) Error() string { return fmt.Sprintf("cannot %s %q: %v", e.Verb, e.Path, e.Err) }

// Unwrap returns the cause.
func (e *PathError) Unwrap() error { return e.Err }

// About returns a [*PathError], or nil if err is nil.
func About(verb, path string, err error) error {
	if err == nil {
		return nil
	}
	if local, ok := errors.AsType[*fs.PathError](err); ok {
		err = local.Err // Its path may be a temporary one.
	}
	return &PathError{verb, path, err}
}
