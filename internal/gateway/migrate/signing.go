package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// Begin returns a store's origin. The first call for a store makes that, and so fixes which records may be unsigned.
func Begin(ctx context.Context, records *signed.Store) (*signed.Origin, error) {
	return records.Begin(ctx, func(ctx context.Context) ([]signed.Mark, error) { return survey(ctx, records, true) })
}

// survey returns the marks of the records that have no signature.
func survey(ctx context.Context, records *signed.Store, withSignIns bool) ([]signed.Mark, error) {
	var mu sync.Mutex // guards marks
	var marks []signed.Mark
	prefixes := []string{pins.Prefix, history.ReplicasPrefix}
	if withSignIns {
		prefixes = append(prefixes, auth.Prefix)
	}
	err := eachUnsigned(ctx, records, prefixes, func(key string, content []byte, _ store.Revision) error {
		mu.Lock()
		defer mu.Unlock()
		if !strings.HasPrefix(key, history.ReplicasPrefix) {
			marks = append(marks, signed.MarkOf(key, content))
			return nil
		}
		marks = append(marks, history.ReplicaMark(key))
		// Its recordings may still be in its spool.
		var replica history.Replica
		_ = json.Unmarshal(content, &replica)
		for _, summary := range replica.Connections {
			for _, id := range summary.Recordings {
				marks = append(marks, recording.Mark(id))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	batches, err := records.Shared.List(ctx, history.Prefix)
	if err != nil {
		return nil, err
	}
	for _, entry := range batches {
		if mark, isOld := history.BatchMark(entry.Key, entry.Size); isOld {
			marks = append(marks, mark)
		}
	}
	ids, err := recording.NewArchive(records, nil).NewReader(ctx).Unsealed(ctx)
	for _, id := range ids {
		marks = append(marks, recording.Mark(id))
	}
	return marks, err
}

// eachUnsigned visits, several at once, the small objects with some prefixes that have no signature.
func eachUnsigned(
	ctx context.Context, records *signed.Store, prefixes []string, visit func(string, []byte, store.Revision) error,
) error {
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, prefix := range prefixes {
		entries, err := records.Shared.List(going, prefix)
		if err != nil {
			return cmp.Or(group.Wait(), err)
		}
		for _, entry := range entries {
			group.Go(func() error {
				content, revision, err := records.Shared.Get(going, entry.Key)
				if err == nil && errors.Is(records.Keys.Check(entry.Key, content), signed.ErrUnsigned) {
					return visit(entry.Key, content, revision)
				}
				if errors.Is(err, fs.ErrNotExist) || errors.Is(err, bounded.ErrTooLarge) {
					return nil
				}
				return err
			})
		}
	}
	return group.Wait()
}

// Accept adds to the origin the records that have no signature now, other than sign-ins, and counts the new ones. It is
// for what an older gateway wrote while a newer one ran. It also replaces an origin that has been lost.
func Accept(ctx context.Context, records *signed.Store) (int, error) {
	origin, err := Begin(ctx, records)
	if errors.Is(err, signed.ErrOriginRemoved) || errors.Is(err, signed.ErrOriginReplaced) {
		origin, err = new(signed.NewOrigin(nil)), nil
		origin.IDs[0] = cmp.Or(records.RememberedID(), origin.IDs[0])
	}
	if err != nil {
		return 0, err
	}
	marks, err := survey(ctx, records, false)
	if err != nil {
		return 0, err
	}
	next := *origin
	next.Add(marks)
	next.UnsignedUntil = time.Now().UTC()
	return next.Count() - origin.Count(), records.ReplaceOrigin(ctx, next)
}

// mergeOrigin lets a store hold the unsigned records of a folder that is copied into it.
func mergeOrigin(ctx context.Context, from, to *signed.Store) error {
	own, err := Begin(ctx, to)
	if err != nil {
		return err
	}
	next := *own
	theirs, err := from.Origin(ctx)
	if errors.Is(err, signed.ErrNotBegun) {
		var marks []signed.Mark
		if marks, err = survey(ctx, from, true); len(marks) > 0 {
			next.Add(marks)
			next.UnsignedUntil = time.Now().UTC()
		}
	} else if err == nil {
		next.Merge(*theirs)
	}
	if err != nil {
		return fmt.Errorf("in %s: %w", from.StateDir, err)
	}
	if next.Count() == own.Count() && slices.Equal(next.IDs, own.IDs) && next.UnsignedUntil.Equal(own.UnsignedUntil) {
		return nil
	}
	return to.ReplaceOrigin(ctx, next)
}

// Sign signs the pins and sign-ins from before signing began. It reports each unsigned one, one at a time, with the
// reason if it is not from then.
func Sign(ctx context.Context, records *signed.Store, report func(key string, refusal error)) error {
	if _, err := Begin(ctx, records); err != nil {
		return err
	}
	var reporting sync.Mutex
	sign := func(key string, content []byte, revision store.Revision) error {
		content, err := records.SignOld(ctx, key, content)
		if err == nil {
			err = records.Shared.Swap(ctx, key, content, revision)
		}
		if errors.Is(err, store.ErrChanged) {
			return nil // It has been renewed or deleted meanwhile.
		}
		if err != nil && !signed.IsFault(err) {
			return err
		}
		reporting.Lock()
		defer reporting.Unlock()
		report(key, err)
		return nil
	}
	return eachUnsigned(ctx, records, []string{pins.Prefix, auth.Prefix}, sign)
}
