package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// Coverage says how much of the past a scan has seen.
type Coverage struct {
	// History is complete from From to Until, but for the gaps. From is zero if no gateway that signs has run.
	From, Until time.Time
	// Inherited says that the store was in use before From.
	Inherited bool
	Gaps      []Gap
	// Batches counts those that were read, and Unsigned those of them from before signing.
	Batches, Unsigned int
}

// A Gap is a time for which one replica's connections may be missing.
type Gap struct {
	From, Until time.Time
	Replica     string
	Cause       string
	// Removed says that batches which the replica made are not in the store. Otherwise it never made them.
	Removed bool
}

func (g Gap) Error() string {
	return fmt.Sprintf("the history of replica %s has a gap from %s to %s: %s",
		g.Replica, g.From.UTC().Format(time.RFC3339), g.Until.UTC().Format(time.RFC3339), g.Cause)
}

// ErrNeverUsed keeps the wrong configuration from passing for a gateway that nobody has used.
var ErrNeverUsed = &hint.Error{
	Problem: "no gateway has kept a history in this store",
	Hint:    "Check that --config names the gateway's file, and that its state_dir or store is the one in use.",
}

// A run is what a scan has seen of one run of a replica.
type run struct {
	batches   []series
	pending   *Batch // from its journal or its report
	late      bool   // its report has missed a heartbeat
	journaled bool   // its journal is here, and has everything
}

// A series is batches that follow each other, so that memory does not grow with the history. It has the From of the
// first, the rest of the last, and no content.
type series struct {
	Batch
	first int
}

func (r *run) add(batch Batch) {
	batch.Connections, batch.Actions = nil, nil
	isPlain := func(b Batch) bool { return b.Dropped == 0 && b.Abandoned.IsZero() }
	if len(r.batches) > 0 {
		if last := &r.batches[len(r.batches)-1]; last.Number+1 == batch.Number && isPlain(last.Batch) && isPlain(batch) {
			batch.From = last.From
			last.Batch = batch
			return
		}
	}
	r.batches = append(r.batches, series{batch, batch.Number})
}

// lateAfter is when a replica that has not reported may have connections that nobody else knows of.
const lateAfter = heartbeat + 10*time.Second

// parallelReads is how many batches are fetched at once.
const parallelReads = 16

// Scan visits every batch that may tell of something from a time on, with its size. A connection may be in several.
// If a part cannot be read or is not to be believed, Scan goes on, and returns that among its errors.
func Scan(ctx context.Context, records *signed.Store, since time.Time, visit func(Batch, int)) (Coverage, error) {
	return scanBetween(ctx, records, since, time.Time{}, visit)
}

// scanBetween leaves out the batches that were closed after until, unless that is zero. Those then show as gaps.
func scanBetween(
	ctx context.Context, records *signed.Store, since, until time.Time, visit func(Batch, int),
) (Coverage, error) {
	began := time.Now().UTC()
	s := scan{runs: map[string]*run{}, Coverage: Coverage{Until: began}}
	origin, originErr := records.Origin(ctx)
	if origin != nil {
		s.From, s.Inherited = origin.Since, len(origin.Unsigned) > 0
	} else if errors.Is(originErr, signed.ErrNotBegun) {
		s.Inherited, originErr = true, nil
	}
	// A batch moves from the journal and the report into the store, so they are read in that order.
	err := errors.Join(originErr, s.readPending(ctx, records))
	keys, listErr := listBatches(ctx, records, since, until)
	err = errors.Join(err, listErr, s.readBatches(ctx, records, keys, visit))

	for _, name := range slices.Sorted(maps.Keys(s.runs)) {
		r := s.runs[name]
		if r.pending != nil {
			if r.has(r.pending.Number) {
				r.pending.Actions = nil // The batch has been closed since, and lacks only the open connections.
			}
			visit(*r.pending, 0)
		}
		if listErr == nil {
			s.Gaps = append(s.Gaps, r.gaps(name, since)...)
		}
	}
	alive, aliveErr := runsAlive(ctx, records)
	err = errors.Join(err, aliveErr)
	for _, name := range slices.Sorted(maps.Keys(alive)) {
		// One that has only just started may not have reported yet.
		if at := alive[name]; s.runs[name] == nil && listErr == nil && at.Before(began.Add(-ClockSkew)) {
			s.Gaps = append(s.Gaps, Gap{at, began, name, "its report and its batches are missing", true})
		}
	}
	if origin == nil && err == nil && len(s.runs)+len(keys) == 0 {
		if keys, err = records.Names(ctx, Prefix); len(keys) == 0 && err == nil {
			err = ErrNeverUsed
		}
	}
	return s.Coverage, errors.Join(err, ctx.Err())
}

type scan struct {
	Coverage
	runs map[string]*run
}

func (s *scan) run(name string) *run {
	if s.runs[name] == nil {
		s.runs[name] = &run{}
	}
	return s.runs[name]
}

func (s *scan) readPending(ctx context.Context, records *signed.Store) (err error) {
	for _, journal := range listJournals(records) {
		batch, readErr := journal.read()
		if readErr == nil {
			*s.run(journal.run) = run{pending: &batch, journaled: true}
		} else if !errors.Is(readErr, fs.ErrNotExist) && !errors.Is(readErr, fs.ErrPermission) {
			err = errors.Join(err, readErr)
		}
	}
	replicas, reportsErr := Replicas(ctx, records)
	for _, replica := range replicas {
		r := s.run(replica.Name)
		r.late = replica.IsLate()
		switch {
		case !r.journaled:
			r.pending = &replica.Batch
		case r.pending.Number == replica.Number:
			// Only the report has the counts of the connections that are open.
			r.pending.Connections = append(r.pending.Connections, replica.Connections...)
		}
		if replica.IsSilent() && time.Since(r.pending.Until) > silentAfter {
			connections := newMerger()
			for _, summary := range r.pending.Connections {
				connections.add(summary)
			}
			r.pending.Connections = connections.all()
			r.pending.endOpen()
		}
		if !r.late && !r.journaled && replica.Updated.Before(s.Until) {
			s.Until = replica.Updated
		}
	}
	return errors.Join(err, reportsErr)
}

func (s *scan) readBatches(ctx context.Context, records *signed.Store, keys []string, visit func(Batch, int)) error {
	var failures []error
	for chunk := range slices.Chunk(keys, parallelReads) {
		batches, sizes, errs := make([]Batch, len(chunk)), make([]int, len(chunk)), make([]error, len(chunk))
		var reads sync.WaitGroup
		for i, key := range chunk {
			reads.Go(func() { batches[i], sizes[i], errs[i] = readBatch(ctx, records, key) })
		}
		reads.Wait()
		for i, batch := range batches {
			if errors.Is(errs[i], signed.ErrNoKeys) || ctx.Err() != nil {
				return errs[i]
			}
			if errs[i] != nil {
				failures = append(failures, errs[i])
				continue
			}
			s.Batches++
			visit(batch, sizes[i])
			if batch.Replica == "" {
				s.Unsigned++
				continue
			}
			s.run(batch.Replica).add(batch)
		}
	}
	return errors.Join(failures...)
}

func (r *run) has(number int) bool {
	return slices.ContainsFunc(r.batches, func(s series) bool {
		return s.first <= number && number <= s.Number && s.Abandoned.IsZero()
	})
}

// gaps looks for the batches that are missing of those that were closed from a time on.
func (r *run) gaps(name string, since time.Time) (gaps []Gap) {
	add := func(from, until time.Time, removed bool, format string, values ...any) {
		if !until.Before(since) {
			gaps = append(gaps, Gap{from, until, name, fmt.Sprintf(format, values...), removed})
		}
	}
	// What stands in for a batch counts only if the batch itself has not come since.
	all := slices.DeleteFunc(slices.Clone(r.batches), func(b series) bool {
		return !b.Abandoned.IsZero() && (r.has(b.Number) || r.pending != nil)
	})
	if r.pending != nil && !r.has(r.pending.Number) {
		all = append(all, series{*r.pending, r.pending.Number})
	}
	slices.SortStableFunc(all, func(a, b series) int { return a.first - b.first })
	var previous series
	for _, batch := range all {
		switch {
		case batch.first <= previous.Number+1:
		case previous.Number > 0:
			add(previous.Until, batch.From, true, "its batches %d to %d are missing", previous.Number+1, batch.first-1)
		case !batch.From.Before(since):
			add(since, batch.From, true, "its batches up to %d are missing", batch.first-1)
		}
		if batch.Dropped > 0 {
			add(batch.From, batch.Until, false, "its disk could not be written")
		}
		if batch.Number >= previous.Number {
			previous = batch
		}
	}
	switch {
	case previous.Last, r.journaled:
	case !previous.Abandoned.IsZero():
		add(previous.Until, previous.Abandoned, false, "it stopped reporting, and has not started again in its state folder")
	case r.pending == nil:
		add(previous.Until, time.Now(), true, "its report, or its batches after %d, are missing", previous.Number)
	case r.late:
		add(previous.Until, time.Now(), false, "it has died, or cannot reach the store")
	}
	return gaps
}
