package plan

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

// place looks at what each step will find at the destination, a level at a time.
func (p *planner) place(ctx context.Context, level []*Step) {
	for len(level) > 0 {
		inParallel(ctx, level, lookupsAtOnce, func(_ int, step *Step) {
			if step.Err != nil {
				return
			}
			if err := p.inspect(step); err != nil {
				step.fail(err)
			}
		})
		var next []*Step
		for _, folder := range level {
			// Only now is it known which links lead to folders.
			folder.Children = slices.DeleteFunc(folder.Children, p.isExcluded)
			for _, child := range folder.Children {
				_, name := split(child.From)
				p.name(child, folder.To, name)
			}
			next = append(next, folder.Children...)
		}
		level = next
	}
}

var errLeadsOut = errors.New("it is a link that leads out of the destination")

func (p *planner) inspect(step *Step) error {
	if step.parent != nil && step.parent.Existing == nil {
		return nil // A new folder is empty.
	}
	existing, err := p.destination.Lstat(step.To)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return About("write", step.To, err)
	}
	step.Existing = &existing

	// With Links, a link that is there may have come from the source, so none is written through.
	if existing.IsLink() && !p.Links {
		link := step.To
		if step.To, step.Existing, err = p.follow(link); err != nil {
			return About("write", link, err)
		}
		sourceChoseName := step.matched || step.parent != nil
		if p.Distrust && sourceChoseName && !strings.HasPrefix(step.To+"/", join(p.top, "")) {
			return About("write", link, errLeadsOut)
		}
	}
	if step.Existing == nil {
		return nil
	}
	return p.compare(step)
}

// compare checks that a step can replace what is there, and whether it need do so.
func (p *planner) compare(step *Step) error {
	source, existing := step.Info, *step.Existing
	switch {
	case source.Mode.IsDir() && !existing.Mode.IsDir():
		return About("make the folder", step.To, errors.New("something else has that name"))
	case source.Mode.IsDir():
	case !existing.Mode.IsRegular() && !existing.IsLink():
		return About("write", step.To, errors.New("it exists, and is not a regular file"))
	case source.IsLink() && existing.IsLink():
		target, err := p.destination.ReadLink(step.To)
		step.Unchanged = err == nil && target == step.LinkTarget
	case p.Update && source.Mode.IsRegular() && existing.Mode.IsRegular():
		// SFTP gives times to the second.
		sameTime := source.ModTime().Truncate(time.Second).Equal(existing.ModTime().Truncate(time.Second))
		step.Unchanged = sameTime && source.Size == existing.Size &&
			(!p.Modes || source.Mode.Perm() == existing.Mode.Perm())
	}
	return nil
}

// maxLinks is Linux's limit.
const maxLinks = 40

// follow returns the real path that a write to path would reach, and what is there, if anything.
func (p *planner) follow(path string) (resolved string, existing *Info, err error) {
	for range maxLinks {
		folder, name := split(path)
		if !isOneName(name) || strings.HasSuffix(name, ":") && folder == "/" {
			return p.followFolder(path) // It is ., .., the root or a drive.
		}
		if folder, err = p.destination.RealPath(folder); err != nil {
			return "", nil, err
		}
		path = join(folder, name)
		info, err := p.destination.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			// Some servers give the real path of a folder that is not there.
			_, err = p.destination.Stat(folder)
			return path, nil, err
		}
		if err != nil || !info.IsLink() {
			return path, &info, err
		}
		target, err := p.destination.ReadLink(path)
		if err != nil {
			return "", nil, err
		}
		path = target
		if !strings.HasPrefix(target, "/") && !strings.HasPrefix(target[min(1, len(target)):], ":/") {
			path = join(folder, target)
		}
	}
	return "", nil, errors.New("too many links")
}

func (p *planner) followFolder(path string) (resolved string, existing *Info, err error) {
	if resolved, err = p.destination.RealPath(path); err != nil {
		return "", nil, err
	}
	info, err := p.destination.Stat(resolved)
	return resolved, &info, err
}

// refuseCollisions lets only the first of the steps with one destination go ahead, unless all
// are folders, and marks the names that some disks cannot tell apart.
func refuseCollisions(plan Plan) {
	claimed := map[string]*Step{}
	folded := map[string]string{}
	for step := range plan.All() {
		if step.Err != nil {
			continue
		}
		if first := claimed[step.To]; first != nil {
			if !first.Info.Mode.IsDir() || !step.Info.Mode.IsDir() {
				step.fail(About("copy", step.From, fmt.Errorf("another source has the same name: %q", first.From)))
			}
			continue
		}
		claimed[step.To] = step

		folder, name := split(step.To)
		key := step.To
		if plain := fold(name); plain != name {
			key = folder + plain
		}
		if twin, taken := folded[key]; taken {
			step.Twin = twin
			step.Unchanged = false // What is there may be its twin's.
		} else {
			folded[key] = name
		}
	}
}

// fold removes the differences that macOS or Windows ignores: case, the composition of
// accents, and dots and spaces at the end.
func fold(name string) string {
	return strings.TrimRight(strings.ToLower(strings.ToUpper(norm.NFD.String(name))), ". ")
}
