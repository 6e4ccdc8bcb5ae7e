package operate

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/safetext"
)

// A Change is a configuration that took effect. Programs depend on these names.
type Change struct {
	Time   time.Time `json:"time"`
	Digest string    `json:"digest"`
	By     string    `json:"by,omitempty"`
	// Replicas are those that took it before any took another.
	Replicas []string `json:"replicas"`
	Added    []string `json:"added"`
	Removed  []string `json:"removed"`
}

func (s shell) changes() *cobra.Command {
	var filter history.Filter
	command := s.command("changes", "Show what each change of the configuration added and removed",
		func(ctx context.Context, site *Site, _ []string, asJSON bool) error {
			changes, err := site.Changes(ctx, filter)
			if len(changes) == 0 && err != nil {
				return err
			}
			if asJSON {
				return errors.Join(err, PrintJSON(s.Out, changes))
			}
			return errors.Join(err, printChanges(s.Out, changes))
		})
	command.Example = s.example("changes --since 7d")
	addTimeFlags(command.Flags(), &filter)
	return command
}

// Changes returns those in a filter's time, from the oldest.
func (site *Site) Changes(ctx context.Context, filter history.Filter) ([]Change, error) {
	taken, failure := history.ChangesSince(ctx, site.Records, filter.Since)
	if len(taken) == 0 {
		return nil, cmp.Or(failure, error(history.ErrNeverUsed))
	}
	var all []Change
	for _, next := range taken {
		if len(all) == 0 || all[len(all)-1].Digest != next.Digest {
			all = append(all, Change{Time: next.Time, Digest: next.Digest, By: next.By})
		}
		last := &all[len(all)-1]
		last.Replicas = append(last.Replicas, next.Replica)
	}
	isSelected := func(c Change) bool { return filter.SelectsTime(c.Time, c.Time) }
	changes := []Change{}
	first := slices.IndexFunc(all, isSelected)
	if first < 0 {
		return changes, failure
	}
	var before []string
	if first > 0 {
		var err error
		before, err = site.factsOf(ctx, all[first-1].Digest)
		failure = errors.Join(failure, err)
	}
	all = slices.DeleteFunc(all, func(c Change) bool { return !isSelected(c) })
	for next, read := range site.withFacts(ctx, all) {
		failure = errors.Join(failure, read.err)
		// A text that cannot be read must not show as the removal of everything.
		next.Added, next.Removed = []string{}, []string{}
		if after := read.facts; after != nil {
			next.Added, next.Removed, before = without(after, before), without(before, after), after
		}
		// Replicas on one machine each have a file, with their own addresses and folder.
		if differences := len(next.Added) + len(next.Removed); len(changes) > 0 && differences > 0 {
			next.Added, next.Removed = slices.DeleteFunc(next.Added, isOwn), slices.DeleteFunc(next.Removed, isOwn)
			if len(next.Added)+len(next.Removed) == 0 {
				changes[len(changes)-1].Replicas = append(changes[len(changes)-1].Replicas, next.Replicas...)
				continue
			}
		}
		changes = append(changes, next)
	}
	return changes, failure
}

func (site *Site) factsOf(ctx context.Context, digest string) ([]string, error) {
	text, err := history.ConfigText(ctx, site.Records, digest)
	if err != nil {
		return nil, err
	}
	return config.Facts(text)
}

type readFacts struct {
	facts []string
	err   error
}

// parallelConfigs is how many configurations are read at once. It is small, since one can take much memory to parse.
const parallelConfigs = 4

// withFacts yields each change in order, with the facts of its configuration.
func (site *Site) withFacts(ctx context.Context, changes []Change) iter.Seq2[Change, readFacts] {
	return func(yield func(Change, readFacts) bool) {
		for chunk := range slices.Chunk(changes, parallelConfigs) {
			read := make([]readFacts, len(chunk))
			var reads sync.WaitGroup
			for i, change := range chunk {
				reads.Go(func() { read[i].facts, read[i].err = site.factsOf(ctx, change.Digest) })
			}
			reads.Wait()
			for i, change := range chunk {
				if !yield(change, read[i]) {
					return
				}
			}
		}
	}
}

// isOwn leaves out audit_log, which may also differ between replicas, since an auditor must see it change.
func isOwn(fact string) bool {
	key, _, _ := strings.Cut(fact, ":")
	return slices.Contains([]string{"listen", "admin_listen", "console.listen", "state_dir"}, key)
}

// without returns the items of a list that another, sorted one lacks.
func without(list, other []string) []string {
	return slices.DeleteFunc(append([]string{}, list...), func(item string) bool {
		_, found := slices.BinarySearch(other, item)
		return found
	})
}

func printChanges(to io.Writer, changes []Change) error {
	out := bufio.NewWriter(to)
	line := func(format string, values ...any) {
		_, _ = fmt.Fprintln(out, safetext.Printable(fmt.Sprintf(format, values...)))
	}
	for _, c := range changes {
		line("%s  %s  file of %s, on %s", formatTime(c.Time), shortDigest(c.Digest), cmp.Or(c.By, "an unknown owner"),
			strings.Join(c.Replicas, ", "))
		for _, fact := range c.Removed {
			line("  - %s", fact)
		}
		for _, fact := range c.Added {
			line("  + %s", fact)
		}
	}
	return out.Flush()
}
