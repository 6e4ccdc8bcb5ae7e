package history

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// A Result is what [Search] found.
type Result struct {
	Coverage
	// Connections are in the order of their starts.
	Connections []Summary
	// Users and Names are all of those in the filter's time, for a hint where a name was mistyped.
	Users, Names []string
}

// A selection gathers the connections that a filter takes.
type selection struct {
	filter Filter
	found  merger
	// A connection's earlier parts matter only if a later one is selected, and only long connections have parts.
	parts        merger
	users, names map[string]bool
}

func newSelection(filter Filter) *selection {
	return &selection{filter, newMerger(), newMerger(), map[string]bool{}, map[string]bool{}}
}

func (s *selection) add(summary Summary) {
	if !s.filter.mayShow(summary.User) {
		return
	}
	s.users[summary.User] = true
	for _, instance := range summary.Instances {
		s.names[instance.Name] = true
	}
	switch {
	case s.filter.Selects(summary), s.found.summaries[summary.key()] != nil:
		s.found.add(summary)
	case summary.Ended.IsZero() && s.filter.SelectsUser(summary.User):
		s.parts.add(summary)
	}
}

func (s *selection) result(coverage Coverage) Result {
	for id, part := range s.parts.summaries {
		if s.found.summaries[id] != nil {
			s.found.add(*part)
		}
	}
	coverage.Gaps = s.filter.GapsIn(coverage)
	// A part that was still open may belong to a connection that ended too early.
	connections := slices.DeleteFunc(s.found.all(), func(c Summary) bool {
		return !s.filter.SelectsTime(c.Started, c.Ended)
	})
	return Result{coverage, connections, slices.Sorted(maps.Keys(s.users)), slices.Sorted(maps.Keys(s.names))}
}

// Search returns connections, open ones too, and fails if there are more than most. With an error it may still
// return some.
func Search(ctx context.Context, records *signed.Store, filter Filter, most int) (Result, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := newSelection(filter)
	coverage, err := Scan(ctx, records, filter.Since, func(batch Batch, _ int) {
		for _, summary := range batch.Connections {
			s.add(summary)
		}
		if len(s.found.summaries) > most {
			stop()
		}
	})
	if len(s.found.summaries) > most {
		return Result{}, hint.Problem("there are over %d such connections; ask about a shorter time", most)
	}
	return s.result(coverage), err
}

// A Page is some of what [Search] would find.
type Page struct {
	Result
	// Starts has the start of every connection that the filter takes, in seconds since 1970 and in no order.
	Starts []int64
	// Newer counts those that come before this page, from the newest.
	Newer int
}

// Browse is Search for any number of connections. It keeps the newest rows of those that are older than before, of
// which only Started and Connection count. That may be nil.
func Browse(ctx context.Context, records *signed.Store, filter Filter, before *Summary, rows int) (Page, error) {
	type start struct {
		second  int64
		isNewer bool
	}
	s, seed, starts := newSelection(filter), maphash.MakeSeed(), map[uint64]start{}
	var oldest Summary // of those that can still be on the page
	coverage, err := Scan(ctx, records, filter.Since, func(batch Batch, _ int) {
		for _, summary := range batch.Connections {
			key, isNewer := maphash.String(seed, summary.key()), before != nil && ByStart(summary, *before) >= 0
			if filter.Selects(summary) {
				starts[key] = start{summary.Started.Unix(), isNewer}
			}
			if !isNewer && ByStart(summary, oldest) >= 0 {
				s.add(summary)
			}
		}
		if len(s.found.summaries) > 4*rows {
			all := s.found.all()
			oldest = all[len(all)-2*rows]
			maps.DeleteFunc(s.found.summaries, func(_ string, c *Summary) bool { return ByStart(*c, oldest) < 0 })
		}
	})
	page := Page{Result: s.result(coverage)}
	page.Connections = page.Connections[max(0, len(page.Connections)-rows):]
	for _, start := range starts {
		if page.Starts = append(page.Starts, start.second); start.isNewer {
			page.Newer++
		}
	}
	return page, err
}

// A Detail is all that the history has of one connection.
type Detail struct {
	Summary
	// Actions are some of its actions, in order, and ActionCount counts them all.
	Actions     []Action
	ActionCount int
	// Gaps are those that may hide a part of it.
	Gaps []Gap
}

// Find returns nil if the history has no such connection, and then fails if any of it was removed.
// It is quick if near is a time at which that was open. It
// keeps as many as most actions, after skipping some. It may return a connection along with an error.
func Find(ctx context.Context, records *signed.Store, id string, near time.Time, skip, most int) (*Detail, error) {
	since := near
	for reach := time.Hour; ; reach *= 8 {
		until := near.Add(reach)
		if reach > maxDaysListed*24*time.Hour {
			until = time.Time{}
		}
		found, err := findBetween(ctx, records, id, since, until, skip, most)
		hasEnd := until.IsZero() || until.After(time.Now())
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case found == nil && since.IsZero():
			return nil, err
		case found == nil && until.IsZero():
			since = time.Time{}
		case found == nil:
			since = near.Add(-reach)
		case found.Started.Before(since):
			since = found.Started
		// Its end may be in a run's last batch, which is read however far away it is.
		case hasEnd || found.EndedInOrder() && found.Ended.Add(2*batchInterval).Before(until):
			return found, err
		}
	}
}

func findBetween(
	ctx context.Context, records *signed.Store, id string, since, until time.Time, skip, most int,
) (*Detail, error) {
	var found Detail
	parts := newMerger()
	coverage, err := scanBetween(ctx, records, since, until, func(batch Batch, _ int) {
		for _, summary := range batch.Connections {
			if summary.Connection == id {
				parts.add(summary)
			}
		}
		for _, action := range batch.Actions {
			if action.Connection != id {
				continue
			}
			if found.ActionCount++; found.ActionCount > skip && len(found.Actions) < most {
				found.Actions = append(found.Actions, action)
			}
		}
	})
	summary := cmp.Or(parts.summaries[id], parts.summaries[Summary{Connection: id, Unsigned: true}.key()])
	if summary == nil {
		for _, gap := range coverage.Gaps {
			if gap.Removed {
				err = errors.Join(err, gap)
			}
		}
		return nil, err
	}
	found.Summary = *summary
	found.Gaps = slices.DeleteFunc(coverage.Gaps, func(gap Gap) bool {
		isOutside := gap.Until.Before(found.Started) || found.EndedInOrder() && !gap.From.Before(found.Ended)
		return gap.Replica != found.Replica || isOutside
	})
	return &found, err
}
