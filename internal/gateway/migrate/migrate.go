// Package migrate brings stored records up to date: it signs those from before signing, and copies a state folder
// into a bucket.
package migrate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/approval"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/audit"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/history"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/recording"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// prefixes are named one by one, because a state folder may also hold keys and logs. What was
// forgotten comes before the pins, which are judged by it.
// A seal comes before its recording, which may grow meanwhile, and a replica's report before its batches.
var prefixes = []string{
	pins.ForgottenPrefix, pins.Prefix, auth.Prefix, history.ReplicasPrefix, history.Prefix, history.ConfigsPrefix,
	history.ChangesPrefix, signed.CheckpointsPrefix, recording.SealsPrefix, recording.Prefix,
	auth.NewKeysPrefix, auth.TokensPrefix, approval.Prefix,
}

// rewritten are the prefixes of objects that only one replica writes, again and again. Any that the store has is an
// earlier run's copy.
var rewritten = []string{history.ReplicasPrefix, history.ConfigsPrefix, signed.CheckpointsPrefix, recording.SealsPrefix}

// ownNames are not copied as they are. Some mean something only to the replicas that use the state folder. To other
// replicas an old order to disconnect would look new, and would cut off someone who has since come back.
var ownNames = []string{
	recording.SpoolFolder, pins.CacheFolder, history.JournalFolder, audit.StateFolder, signed.OutboxFolder,
	signed.OriginKey, signed.OriginsFolder, path.Dir(string(history.Orders)), path.Dir(string(history.Notices)),
}

// receiptsPrefix has an empty object for each file that has been copied and verified. It keeps a second
// run from bringing back what has been deleted since, such as the sign-in of someone who was disconnected.
const receiptsPrefix = "migrated/"

// workers is how many files are copied at once.
const workers = 8

// An Outcome is what became of a file.
type Outcome int

// The outcomes.
const (
	Copied       Outcome = iota // and read back
	CopiedBefore                // by an earlier run
	Superseded                  // by something newer in the store
	Refused                     // for a reason that a person must look at
)

// A Result is the outcome for one file.
type Result struct {
	Key     string
	Outcome Outcome
	Reason  error // nil if it was copied
}

type migration struct {
	from     store.Folder
	to       store.Store
	pins     *pins.Pins
	receipts map[string]bool
	orders   orders
}

// Run copies each file, and leaves it in place. It reports one result at a time. An error means that it
// stopped early; a later run carries on from there.
func Run(ctx context.Context, from store.Folder, into *signed.Store, report func(Result)) error {
	if err := mergeOrigin(ctx, signed.NewStore(from, into.Keys, string(from)), into); err != nil {
		return err
	}
	// This is the store as a replica with that state folder would see it.
	to, records := into.Shared, signed.NewStore(into.Shared, into.Keys, string(from))
	receipts, err := to.List(ctx, receiptsPrefix)
	if err != nil {
		return err
	}
	m := migration{from: from, to: to, pins: pins.New(records), receipts: map[string]bool{}}
	for _, receipt := range receipts {
		m.receipts[receipt.Key] = true
	}
	m.orders, err = carryOrdersOver(ctx, from, to)
	if err != nil {
		return err
	}
	for _, prefix := range prefixes {
		if err := m.copyAll(ctx, prefix, report); err != nil {
			return err
		}
	}
	// Closing an archive uploads what a crash has left in its spool.
	return errors.Join(recording.NewArchive(records, nil).Close(ctx), history.Rescue(ctx, records))
}

// Uncopied returns the names in a state folder that are no part of a store, and so are not copied.
func Uncopied(from store.Folder) ([]string, error) {
	entries, err := os.ReadDir(string(from))
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if !slices.Contains(prefixes, name+"/") && !slices.Contains(ownNames, name) && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, err
}

func (m migration) copyAll(ctx context.Context, prefix string, report func(Result)) error {
	entries, err := m.from.List(ctx, prefix)
	if err != nil {
		return err
	}
	var reporting sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, entry := range entries {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			result, err := m.copyOnce(ctx, entry.Key)
			if err != nil {
				return fmt.Errorf("cannot copy %s: %w", entry.Key, err)
			}
			reporting.Lock()
			defer reporting.Unlock()
			report(result)
			return nil
		})
	}
	return group.Wait()
}

var (
	errNewer     = errors.New("the store has another, which stays")
	errDifferent = errors.New("the store has other content under that name")
	errVoid      = errors.New("its user has been disconnected since")
	errInUse     = errors.New("it is still being written; a later run copies it")
)

func (m migration) copyOnce(ctx context.Context, key string) (Result, error) {
	receipt, err := m.receiptFor(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return Result{key, Superseded, errors.New("it is no longer there")}, nil
	}
	if err != nil {
		return Result{key, Refused, err}, nil
	}
	if m.receipts[receipt] {
		return Result{Key: key, Outcome: CopiedBefore}, nil
	}
	result := Result{Key: key, Reason: m.copy(ctx, key)}
	is := func(kinds ...error) bool {
		return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(result.Reason, kind) })
	}
	switch {
	case result.Reason != nil && m.hasChanged(ctx, key, receipt):
		// Another run may have copied a later state of it, as when two tasks start together.
		return Result{key, Superseded, errInUse}, nil
	case is(pins.ErrDifferent, pins.ErrDamaged, recording.ErrDifferent, errDifferent, bounded.ErrTooLarge):
		result.Outcome = Refused
		return result, nil
	case is(pins.ErrForgotten, errNewer, errVoid):
		result.Outcome = Superseded
	case result.Reason != nil:
		return Result{}, result.Reason
	}
	return result, m.to.Put(ctx, receipt, strings.NewReader(""))
}

// hasChanged reports whether a file has been written or deleted since its receipt was worked out.
func (m migration) hasChanged(ctx context.Context, key, receipt string) bool {
	current, err := m.receiptFor(ctx, key)
	return errors.Is(err, fs.ErrNotExist) || err == nil && current != receipt
}

// receiptFor covers the content too, so that a file that has changed since is looked at again.
func (m migration) receiptFor(ctx context.Context, key string) (string, error) {
	file, err := m.from.Open(ctx, key)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	digest := sha256.New()
	_, err = io.Copy(digest, io.MultiReader(strings.NewReader(key+"\x00"), file))
	return receiptsPrefix + hex.EncodeToString(digest.Sum(nil)), err
}

func (m migration) copy(ctx context.Context, key string) error {
	file, err := m.from.Open(ctx, key)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if id := recording.WholeID(key); id != "" {
		return recording.Import(ctx, m.to, id, file)
	}
	content, err := bounded.ReadAll(file, "it", store.MaxSmall)
	switch {
	case err != nil:
		return err
	case strings.HasPrefix(key, pins.Prefix):
		return m.pins.Import(ctx, key, content)
	case strings.HasPrefix(key, auth.Prefix) && m.orders.voidRecord(content):
		return errVoid
	case slices.ContainsFunc(rewritten, func(prefix string) bool { return strings.HasPrefix(key, prefix) }):
		if err := m.to.Put(ctx, key, bytes.NewReader(content)); err != nil {
			return err
		}
	}
	return m.create(ctx, key, content)
}

// create never replaces an object, since the replicas may already be using the store.
func (m migration) create(ctx context.Context, key string, content []byte) error {
	err := m.to.Swap(ctx, key, content, store.Absent)
	existed := errors.Is(err, store.ErrChanged)
	if err != nil && !existed {
		return err
	}
	stored, _, err := m.to.Get(ctx, key)
	switch {
	case err != nil:
		return err
	case bytes.Equal(stored, content):
		return nil
	case key == approval.OpenKey:
		return errDifferent // Either may have a revocation that the other lacks.
	case !existed || strings.HasPrefix(key, recording.Prefix) || strings.HasPrefix(key, history.Prefix):
		// These are written once, so a difference is not a newer version.
		return errDifferent
	}
	return errNewer
}
