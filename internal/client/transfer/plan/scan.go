package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

const (
	// maxDepth is scp's.
	maxDepth = 64
	// maxSteps bounds our memory, and ends a walk through links that multiply without looping.
	maxSteps = 5_000_000
)

// scan finds all that is below the sources, a level at a time.
func (p *planner) scan(ctx context.Context, level []*Step) error {
	for count := 0; len(level) > 0; {
		count += len(level)
		if count > maxSteps {
			return &hint.Error{
				Problem: fmt.Sprintf("there are more than %d files and folders to copy", maxSteps),
				Hint:    "Copy a part at a time, or leave some out with --exclude.",
			}
		}
		inParallel(ctx, level, listingsAtOnce, func(_ int, step *Step) {
			if step.Err == nil {
				step.Err = p.read(step)
			}
		})
		var next []*Step
		for _, step := range level {
			next = append(next, step.Children...)
		}
		level = next
	}
	return nil
}

// read learns what a source is, and lists it if it is a folder.
func (p *planner) read(step *Step) (err error) {
	isLink := step.Info.IsLink()
	if isLink && p.Links {
		step.LinkTarget, err = p.source.ReadLink(step.From)
		return About("read", step.From, err)
	}
	if isLink {
		info, err := p.source.Stat(step.From)
		if err != nil {
			return About("follow", step.From, err)
		}
		step.Info = info
		if p.isExcluded(step) {
			return nil
		}
	}
	switch mode := step.Info.Mode; {
	case mode.IsRegular():
		return nil
	case !mode.IsDir():
		return About("copy", step.From, errors.New("it is not a regular file"))
	case !p.Recursive:
		return &hint.Error{Problem: fmt.Sprintf("%q is a folder", step.From), Hint: "Use -r to copy folders."}
	}

	if isLink || step.parent == nil {
		if step.real, err = p.source.RealPath(step.From); err != nil {
			return About("read", step.From, err)
		}
	} else {
		_, name := split(step.From)
		step.real = join(step.parent.real, name)
	}
	if step.loops() {
		return About("copy", step.From, fmt.Errorf("it is a link to a folder above it, or over %d deep", maxDepth))
	}
	return p.readFolder(step)
}

func (s *Step) loops() bool {
	depth := 0
	for above := s.parent; above != nil; above = above.parent {
		depth++
		if above.real == s.real || depth >= maxDepth {
			return true
		}
	}
	return false
}

func (p *planner) readFolder(folder *Step) error {
	entries, err := p.list(folder.From)
	if err != nil {
		return About("read", folder.From, err)
	}
	folder.Children = make([]*Step, 0, len(entries))
	for _, entry := range entries {
		// Partial copies are known by this form of the path, so it is not tidied.
		child := &Step{From: folder.From + "/" + entry.Name, Info: entry.Info, parent: folder}
		if !isOneName(entry.Name) {
			child.Err = About("copy", child.From, errBadName)
		} else if p.isExcluded(child) {
			continue
		}
		folder.Children = append(folder.Children, child)
	}
	return nil
}

func (p *planner) isExcluded(step *Step) bool {
	if len(p.Exclude) == 0 {
		return false
	}
	var names []string
	for s := step; s != nil; s = s.parent {
		_, name := split(s.From)
		names = append(names, name)
	}
	// A source such as . stands for its contents, which a pattern such as .* is not meant for.
	if !isOneName(names[0]) {
		return false
	}
	slices.Reverse(names)
	return slices.ContainsFunc(p.Exclude, func(pattern string) bool {
		return excludes(pattern, names, step.Info.Mode.IsDir())
	})
}
