package history

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// A batch's key has the time at which it was written, when all its connections had ended.
const (
	historyPrefix = "history/"
	dayLayout     = time.DateOnly + "/"
	keyLayout     = dayLayout + "150405"
)

type batch struct {
	Version     int       `json:"version"`
	Connections []Summary `json:"connections"`
}

// writeTimeout is longer, since a busy replica's record has a few megabytes.
const writeTimeout = 15 * time.Second

func writeBatch(ctx context.Context, objects store.Store, summaries []Summary) error {
	if len(summaries) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	key := historyPrefix + time.Now().UTC().Format(keyLayout) + "-" + strings.ToLower(rand.Text()[:10]) + ".json"
	return store.Save(ctx, objects, key, batch{formatVersion, summaries})
}

// A Filter selects the connections that satisfy all its parts. An empty part selects all.
type Filter struct {
	User string
	// Instance is an id, or the name that the instance had at the time.
	Instance string
	// Since selects the connections that were open at any moment from then on.
	Since time.Time
}

// selects ignores case, since a search that finds too much is the lesser fault.
func (f Filter) selects(summary Summary) bool {
	isWanted := func(instance Instance) bool {
		return strings.EqualFold(instance.ID, f.Instance) || strings.EqualFold(instance.Name, f.Instance)
	}
	switch {
	case f.User != "" && !strings.EqualFold(summary.User, f.User):
		return false
	case f.Instance != "" && !slices.ContainsFunc(summary.Instances, isWanted):
		return false
	}
	return summary.Ended.IsZero() || !summary.Ended.Before(f.Since)
}

const parallelReads = 16

// Search returns connections, open ones too, in the order of their starts. If a part of the
// store cannot be read, it returns the rest along with an error.
func Search(ctx context.Context, objects store.Store, filter Filter) ([]Summary, error) {
	var mu sync.Mutex // guards these two
	found := map[string]Summary{}
	var failures []error
	keep := func(summaries []Summary, err error) {
		mu.Lock()
		defer mu.Unlock()
		failures = append(failures, err)
		for _, summary := range summaries {
			earlier, known := found[summary.Connection]
			if filter.selects(summary) && (!known || !summary.Ended.Before(earlier.Ended)) {
				found[summary.Connection] = summary
			}
		}
	}

	// The replicas come first, because a connection moves from there into a batch.
	replicas, err := Replicas(ctx, objects)
	keep(nil, err)
	for _, replica := range replicas {
		keep(replica.summaries(), nil)
	}
	batches, err := listBatches(ctx, objects, filter.Since)
	keep(nil, err)
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for _, entry := range batches {
		reads.Go(func() error {
			var stored batch
			if err := read(ctx, objects, entry, &stored, &stored.Version); err != nil {
				keep(nil, err)
			} else {
				keep(stored.Connections, nil)
			}
			return nil
		})
	}
	_ = reads.Wait()
	return slices.SortedFunc(maps.Values(found), ByStart), errors.Join(failures...)
}

// ByStart orders connections from the oldest.
func ByStart(a, b Summary) int {
	return cmp.Or(a.Started.Compare(b.Started), strings.Compare(a.Connection, b.Connection))
}

// maxDaysListed is where one listing of everything becomes cheaper than one for each day.
const maxDaysListed = 31

func listBatches(ctx context.Context, objects store.Store, since time.Time) (batches []store.Entry, _ error) {
	const day = 24 * time.Hour
	since = since.UTC()
	prefixes := []string{historyPrefix}
	if time.Since(since) < maxDaysListed*day {
		prefixes = nil
		for at := since.Truncate(day); at.Before(time.Now().Add(clockSkew)); at = at.Add(day) {
			prefixes = append(prefixes, historyPrefix+at.Format(dayLayout))
		}
	}
	earliest := historyPrefix + since.Format(keyLayout)
	for _, prefix := range prefixes {
		entries, err := objects.List(ctx, prefix)
		if err != nil {
			return batches, err
		}
		for _, entry := range entries {
			if entry.Key >= earliest {
				batches = append(batches, entry)
			}
		}
	}
	return batches, nil
}
