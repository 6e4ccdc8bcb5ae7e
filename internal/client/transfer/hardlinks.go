package transfer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

var errHardLink = errors.New("it is a hard link of a file that must get other contents")

// linkCandidates are existing files of the plan with one size and time. SFTP shows no more of hard links than that.
type linkCandidates struct {
	steps []*plan.Step

	mu sync.Mutex
	// firstLink leads from each step to the first of its inode's names. It is nil until that has been asked.
	firstLink map[*plan.Step]*plan.Step
	// clashes has, for an inode's first name, another whose source differs from its own.
	clashes map[*plan.Step]*plan.Step
}

func groupLinkCandidates(made plan.Plan) map[string]*linkCandidates {
	groups := map[string]*linkCandidates{}
	for step := range made.All() {
		if step.Err == nil && step.Info.Mode.IsRegular() && step.Existing != nil && step.Existing.Mode.IsRegular() {
			key := stamp(*step.Existing)
			if groups[key] == nil {
				groups[key] = &linkCandidates{}
			}
			groups[key].steps = append(groups[key].steps, step)
		}
	}
	return groups
}

// checkHardLinks refuses to write in place where that would change another file of the copy to the wrong contents.
func (j *job) checkHardLinks(s *session, step *plan.Step) error {
	if step.Existing == nil {
		return nil
	}
	group := j.linkCandidates()[stamp(*step.Existing)]
	if group == nil || len(group.steps) < 2 {
		return nil
	}
	defer s.pauseStallTimer()()
	group.mu.Lock()
	defer group.mu.Unlock()
	if group.firstLink == nil {
		if err := j.findClashes(s, group); err != nil {
			return err
		}
	}
	other := group.firstLink[step]
	clash := group.clashes[other]
	if clash == nil {
		return nil
	}
	if other == step {
		other = clash
	}
	return fmt.Errorf("%w, %q", errHardLink, other.To)
}

const inodesScript = `for name; do set -- $(ls -di -- "$name" 2>/dev/null); echo "${1:-gone}"; done`

func (j *job) findClashes(s *session, group *linkCandidates) error {
	const namesAtOnce = 20 // A path may have 4 KiB, and a command 128.
	firstLink, clashes := map[*plan.Step]*plan.Step{}, map[*plan.Step]*plan.Step{}
	byInode := map[string]*plan.Step{}
	for steps := range slices.Chunk(group.steps, namesAtOnce) {
		var names []string
		for _, step := range steps {
			names = append(names, step.To)
		}
		said, err := j.destination(s).run(j.life, inodesScript, names...)
		inodes := strings.Fields(said)
		if err != nil && !errors.Is(err, errNoCommands) {
			return err
		} else if len(inodes) != len(steps) {
			break
		}
		for n, step := range steps {
			first := byInode[inodes[n]]
			if first == nil || inodes[n] == "gone" {
				byInode[inodes[n]], firstLink[step] = step, step
				continue
			}
			firstLink[step] = first
			if same, err := j.sameSources(s, first, step); err != nil {
				return err
			} else if !same {
				clashes[first] = step
			}
		}
	}
	group.firstLink, group.clashes = firstLink, clashes
	return nil
}

// sameSources goes by size and time where the source gives no digests.
func (j *job) sameSources(s *session, a, b *plan.Step) (bool, error) {
	if a.Info.Size != b.Info.Size {
		return false, nil
	}
	digestA, errA := j.source(s).digest(j.life, a.From, a.Info.Size)
	digestB, errB := j.source(s).digest(j.life, b.From, b.Info.Size)
	if err := errors.Join(errA, errB); !errors.Is(err, errNoCommands) {
		return digestA == digestB, err
	}
	return a.Info.Modified == b.Info.Modified, nil
}
