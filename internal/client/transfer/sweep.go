package transfer

import (
	"path"
	"strings"

	"golang.org/x/sync/errgroup"
)

// sweepsAtOnce hides the round trips.
const sweepsAtOnce = 16

// sweep removes the small drafts that an earlier run of this command left, since this run may
// no longer copy their files. The large ones have records.
func (j *job) sweep(to fileSystem) {
	if j.journal.earlier.Suffix == "" {
		return
	}
	folders := map[string]bool{}
	for _, step := range j.plan.Steps {
		folders[path.Dir(step.To)] = true
	}
	for step := range j.plan.All() {
		if step.Existing != nil && step.Existing.Mode.IsDir() {
			folders[step.To] = true
		}
	}
	var all errgroup.Group
	all.SetLimit(sweepsAtOnce)
	for folder := range folders {
		all.Go(func() error {
			entries, err := to.List(folder)
			for _, entry := range entries {
				if entry.Size <= smallFileSize && strings.HasPrefix(entry.Name, draftPrefix+j.journal.suffix+"-") {
					_ = to.remove(path.Join(folder, entry.Name))
				}
			}
			return err
		})
	}
	_ = all.Wait() // A folder that cannot be listed may still be written to.
}
