package signed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// A Store is the replicas' store as one machine sees it: with the keys, and with that machine's outbox, where
// records wait for a bucket that is out of reach. It is safe for concurrent use.
type Store struct {
	// Shared is the store itself, whose methods check nothing.
	Shared   store.Store
	Keys     Keys
	StateDir string

	outbox store.Store // nil if the store is the state folder

	mu       sync.Mutex // guards the rest
	origin   *Origin    // nil until it has been read
	originAt time.Time  // when that was
}

// OutboxFolder is the outbox's name in the state folder.
const OutboxFolder = "outbox"

// NewStore touches neither the disk nor the store.
func NewStore(shared store.Store, keys Keys, stateDir string) *Store {
	s := &Store{Shared: shared, Keys: keys, StateDir: stateDir}
	if !s.IsLocal() {
		s.outbox = store.Folder(filepath.Join(stateDir, OutboxFolder))
	}
	return s
}

// IsLocal reports whether the store is the state folder.
func (s *Store) IsLocal() bool {
	_, local := s.Shared.(store.Folder)
	return local
}

// Encode returns a record as JSON, signed for a name.
func (k Keys) Encode(name string, record any) ([]byte, error) {
	content, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
	return k.Sign(name, content)
}

// Save signs a record and writes it, whatever was there.
func (s *Store) Save(ctx context.Context, key string, record any) error {
	return s.put(ctx, s.Shared, key, record)
}

// Queue is Save that uses only the disk. Upload takes the record from there to a bucket.
func (s *Store) Queue(key string, record any) error {
	if s.outbox == nil {
		return s.Save(context.Background(), key, record)
	}
	return s.put(context.Background(), s.outbox, key, record)
}

func (s *Store) put(ctx context.Context, to store.Store, key string, record any) error {
	content, err := s.Keys.Encode(key, record)
	if err != nil {
		return err
	}
	return to.Put(ctx, key, bytes.NewReader(content))
}

// Upload empties the outbox, in the order of its keys.
func (s *Store) Upload(ctx context.Context) error {
	if s.outbox == nil {
		return nil
	}
	entries, err := s.outbox.List(ctx, "")
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return context.Cause(ctx)
		}
		content, err := readAll(ctx, s.outbox, entry.Key)
		if errors.Is(err, fs.ErrNotExist) {
			continue // A replica that shares the folder came first.
		}
		if err != nil {
			return err
		}
		if err := s.Shared.Put(ctx, entry.Key, bytes.NewReader(content)); err != nil {
			return err
		}
		// A checkpoint may have been replaced meanwhile, and then waits for the next call.
		if current, _ := readAll(ctx, s.outbox, entry.Key); !bytes.Equal(current, content) {
			continue
		}
		if err := s.outbox.Delete(ctx, entry.Key); err != nil {
			return err
		}
	}
	return err
}

// maxRecordSize holds a batch of history in which each of a thousand connections has reached a thousand instances.
const maxRecordSize = 256 << 20

func readAll(ctx context.Context, from store.Store, key string) ([]byte, error) {
	object, err := from.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer func() { _ = object.Close() }()
	// A file's size is known, so one that is too large need not be read.
	if file, ok := object.(io.Seeker); ok {
		size, _ := file.Seek(0, io.SeekEnd)
		if _, err := file.Seek(0, io.SeekStart); err != nil || size > maxRecordSize {
			return nil, errors.Join(err, bounded.CheckSize(key, size, maxRecordSize))
		}
	}
	start, err := io.ReadAll(io.LimitReader(object, store.MaxSmall))
	if err != nil || len(start) < store.MaxSmall {
		return start, err
	}
	largeRead.Lock()
	defer largeRead.Unlock()
	return bounded.ReadAll(io.MultiReader(bytes.NewReader(start), object), key, maxRecordSize)
}

// largeRead keeps objects that someone has planted from filling the memory side by side.
var largeRead sync.Mutex

// Read returns a record, unchecked, from the outbox or else from the store. That is the way in which records
// move, so none is missed. Someone who may not read the state folder sees only the store.
func (s *Store) Read(ctx context.Context, key string) ([]byte, error) {
	if s.outbox != nil {
		if content, err := readAll(ctx, s.outbox, key); err == nil {
			return content, nil
		}
	}
	return readAll(ctx, s.Shared, key)
}

// Names returns, in order, the keys in the outbox and the store that start with a prefix.
func (s *Store) Names(ctx context.Context, prefix string) ([]string, error) {
	var waiting []store.Entry
	if s.outbox != nil {
		waiting, _ = s.outbox.List(ctx, prefix)
	}
	stored, err := s.Shared.List(ctx, prefix)
	keys := make([]string, 0, len(waiting)+len(stored))
	for _, entry := range append(stored, waiting...) {
		keys = append(keys, entry.Key)
	}
	slices.Sort(keys)
	return slices.Compact(keys), err
}

// Check is [Keys.Check], but also accepts a record with no signature if the origin has its mark.
func (s *Store) Check(ctx context.Context, key string, content []byte, mark Mark) (unsigned bool, _ error) {
	err := s.Keys.Check(key, content)
	if err == nil {
		return false, s.checkMigrated(ctx, key, content)
	}
	if !errors.Is(err, ErrUnsigned) {
		return false, err
	}
	return true, s.CheckUnsigned(ctx, key, mark)
}

// Load reads a record of a kind that has always been signed. Its field "version" must have the given value.
func Load[T any](ctx context.Context, s *Store, key string, version int) (record T, _ error) {
	content, err := s.Read(ctx, key)
	if err != nil {
		return record, err
	}
	return Decode[T](s.Keys, key, content, version)
}

// Decode is Load for content that has been read.
func Decode[T any](keys Keys, name string, content []byte, version int) (record T, _ error) {
	err := keys.Check(name, content)
	if errors.Is(err, ErrUnsigned) {
		return record, Fault{name, "has no signature: it was edited or cut short"}
	}
	if err != nil {
		return record, err
	}
	if !strings.HasPrefix(string(content[:min(len(content), 32)]), fmt.Sprintf(`{"version":%d,`, version)) {
		return record, fmt.Errorf("%s is from a newer ssm-gatewayd", name)
	}
	return record, json.Unmarshal(content, &record)
}
