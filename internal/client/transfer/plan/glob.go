package plan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// expand returns the steps for one operand, with only their sources filled in.
func (p *planner) expand(ctx context.Context, operand string) []*Step {
	named := &Step{From: operand}
	named.Info, named.Err = p.describe(operand)
	if !p.Patterns || !strings.ContainsAny(operand, `*?[\`) {
		return []*Step{named}
	}

	matches := []*Step{{}}
	if strings.HasPrefix(operand, "/") {
		matches[0].From = "/"
	}
	var failures []*Step
	for part := range strings.FieldsFuncSeq(operand, func(r rune) bool { return r == '/' }) {
		found := make([][]*Step, len(matches))
		inParallel(ctx, matches, listingsAtOnce, func(i int, folder *Step) { found[i] = p.matchIn(folder, part) })
		matches = nil
		for _, step := range slices.Concat(found...) {
			if step.Err != nil {
				failures = append(failures, step)
			} else {
				matches = append(matches, step)
			}
		}
	}
	if strings.HasSuffix(operand, "/") {
		matches = slices.DeleteFunc(matches, func(step *Step) bool {
			info, err := p.source.Stat(step.From)
			step.Info = info
			return err != nil || !info.Mode.IsDir()
		})
	}
	isNamed := func(match *Step) bool { return path.Clean(match.From) == path.Clean(operand) }
	switch {
	case len(matches) == 0 && (named.Err == nil || len(failures) == 0):
		return []*Step{named}
	case named.Err == nil && !slices.ContainsFunc(matches, isNamed):
		named.Err = &hint.Error{
			Problem: fmt.Sprintf("%q is the name of one file, and a pattern that matches %q", operand, matches[0].From),
			Hint:    "For the file, write each [ as [[] and each backslash twice. For the matches, name them.",
		}
		return []*Step{named}
	}
	return append(matches, failures...)
}

// describe follows a link that is to be copied as one only if the operand ends in a slash.
func (p *planner) describe(operand string) (Info, error) {
	describe := p.source.Stat
	if p.Links && !strings.HasSuffix(operand, "/") {
		describe = p.source.Lstat
	}
	info, err := describe(operand)
	return info, About("read", operand, err)
}

// matchIn returns what one part of a pattern matches in a folder.
func (p *planner) matchIn(folder *Step, part string) (matches []*Step) {
	if folder.Info.Mode.IsRegular() && folder.From != "" && folder.From != "/" {
		return nil
	}
	if name, literal := unescape(part); literal {
		step := &Step{From: join(folder.From, name), matched: folder.matched}
		info, err := p.source.Lstat(step.From)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		step.Info, step.Err = info, About("read", step.From, err)
		return []*Step{step}
	}

	entries, err := p.list(join(folder.From, "."))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		// A folder that cannot be searched may hold matches, which must not go missing in silence.
		return []*Step{{From: folder.From, Err: About("read", folder.From, err)}}
	}
	for _, entry := range entries {
		if matchVisible(part, entry.Name) {
			step := &Step{From: join(folder.From, entry.Name), Info: entry.Info, matched: true}
			if !isOneName(entry.Name) {
				step.Err = About("copy", step.From, errBadName)
			}
			matches = append(matches, step)
		}
	}
	return matches
}

// list sorts a folder's entries, and keeps each name once.
func (p *planner) list(folder string) ([]Entry, error) {
	entries, err := p.source.List(folder)
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(entries, func(a, b Entry) bool { return a.Name == b.Name }), err
}

func isOneName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}
