package approval

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// closedPrefix has a folder for each day on which requests closed.
const closedPrefix = Prefix + "closed/"

// keepClosed is how long a closed request stays among the open ones, for the replicas to see that it has closed.
const keepClosed = 10 * time.Minute

type closedRecord struct {
	Version int `json:"version"`
	Request
}

func dayPrefix(day time.Time) string { return closedPrefix + day.UTC().Format(time.DateOnly) + "/" }

// SaveClosed stores a request that has closed.
func SaveClosed(ctx context.Context, records *signed.Store, r Request) error {
	return records.Save(ctx, dayPrefix(r.Closes())+r.ID+".json", closedRecord{formatVersion, r})
}

// maxMoved bounds the work of one call of Archive.
const maxMoved = 100

// Archive moves requests that closed a while ago to objects of their own. It uses the store only if there are any.
func (l *Ledger) Archive(ctx context.Context) error {
	moved := map[string]bool{}
	for _, r := range l.Open() {
		if time.Since(r.Closes()) > keepClosed && len(moved) < maxMoved {
			if err := SaveClosed(ctx, l.Records, r); err != nil {
				return err
			}
			moved[r.ID] = true
		}
	}
	if len(moved) == 0 {
		return nil
	}
	return l.update(ctx, store.MaxSmall, func(open []Request) ([]Request, error) {
		return slices.DeleteFunc(open, func(r Request) bool { return moved[r.ID] }), nil
	})
}

const (
	// maxDaysListed is the span beyond which one listing of all days is quicker than one for each.
	maxDaysListed = 40
	parallelReads = 32
)

// Read returns, from the oldest, the open requests and those that closed on the days from since to until. It may
// return some along with an error.
func (l *Ledger) Read(ctx context.Context, since, until time.Time) ([]Request, error) {
	// Requests move from the book to the archive, so in this order none is missed.
	records, failure := l.Records, l.Refresh(ctx)
	all, isOpen := slices.Clone(l.Open()), map[string]bool{}
	for _, r := range all {
		isOpen[r.ID] = true
	}
	keys, err := closedKeys(ctx, records, since, until)
	failure = errors.Join(failure, err)

	var mu sync.Mutex // guards all and failure
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for _, key := range keys {
		if ctx.Err() != nil {
			break
		}
		reads.Go(func() error {
			closed, err := signed.Load[closedRecord](ctx, records, key, formatVersion)
			mu.Lock()
			defer mu.Unlock()
			if failure = errors.Join(failure, err); err == nil && !isOpen[closed.ID] {
				all = append(all, closed.Request)
			}
			return nil
		})
	}
	_ = reads.Wait()
	slices.SortFunc(all, func(a, b Request) int { return a.Asked.At.Compare(b.Asked.At) })
	return all, errors.Join(failure, ctx.Err())
}

func closedKeys(ctx context.Context, records *signed.Store, since, until time.Time) (keys []string, _ error) {
	const day = 24 * time.Hour
	if until.Sub(since) > maxDaysListed*day {
		keys, err := records.Names(ctx, closedPrefix)
		return slices.DeleteFunc(keys, func(key string) bool {
			return key < dayPrefix(since) || key > dayPrefix(until) && !strings.HasPrefix(key, dayPrefix(until))
		}), err
	}
	for at := since.Truncate(day); !at.After(until); at = at.Add(day) {
		names, err := records.Names(ctx, dayPrefix(at))
		if keys = append(keys, names...); err != nil {
			return keys, err
		}
	}
	return keys, nil
}
