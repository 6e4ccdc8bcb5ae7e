package operate

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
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
	command := s.command("changes", "Show each configuration that took effect, with what it added and removed",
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
	command.Flags().Var(moment{&filter.Since, false}, "since", "only from this `time` on")
	command.Flags().Var(moment{&filter.Until, true}, "until", "only before this `time`")
	return command
}

// Changes returns those in a filter's time, from the oldest.
func (site *Site) Changes(ctx context.Context, filter history.Filter) ([]Change, error) {
	taken, failure := history.Changes(ctx, site.Records)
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
	factsOf := func(digest string) []string {
		text, err := history.ConfigText(ctx, site.Records, digest)
		var facts []string
		if err == nil {
			facts, err = config.Facts(text)
		}
		failure = errors.Join(failure, err)
		return facts
	}
	changes := []Change{}
	var before []string
	for i, next := range all {
		if !filter.SelectsTime(next.Time, next.Time) {
			continue
		}
		if len(changes) == 0 && i > 0 {
			before = factsOf(all[i-1].Digest)
		}
		// A text that cannot be read must not show as the removal of everything.
		next.Added, next.Removed = []string{}, []string{}
		if after := factsOf(next.Digest); after != nil {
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
