package signed

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"sort"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// OriginKey is where the store has its origin.
	OriginKey = "origin.json"
	// CheckpointsPrefix has the latest checkpoint of each audit log. Nothing is written there before the origin, so
	// a store that has one and no origin has lost it.
	CheckpointsPrefix = "checkpoints/"

	originVersion = 1
)

// An Origin says when signing began in a store, and which records were there before. Only those may lack a
// signature, so removing one never makes a record pass for an old one.
type Origin struct {
	Version int `json:"version"`
	// IDs has one for each store that has been merged into this one. The audit log names one at each start.
	IDs   []string  `json:"ids"`
	Since time.Time `json:"since"`
	// UnsignedUntil is the latest time at which a gateway that does not sign is known to have run.
	UnsignedUntil time.Time `json:"unsigned_until"`
	// Unsigned has the marks of the old records, sorted and joined.
	Unsigned []byte `json:"unsigned"`
}

// A Mark stands for one unsigned record.
type Mark [markSize]byte

const markSize = 16

// MarkOf returns the mark of a record. The detail is its content, or as much of that as must not change.
func MarkOf(name string, detail []byte) Mark {
	digest := sha256.Sum256(append([]byte(name+"\n"), detail...))
	return Mark(digest[:markSize])
}

func (o *Origin) has(mark Mark) bool {
	_, found := sort.Find(o.Count(), func(i int) int {
		return bytes.Compare(mark[:], o.Unsigned[i*markSize:(i+1)*markSize])
	})
	return found
}

// Count returns the number of marks.
func (o *Origin) Count() int { return len(o.Unsigned) / markSize }

// Add adds marks.
func (o *Origin) Add(marks []Mark) {
	all := slices.Collect(slices.Chunk(o.Unsigned, markSize))
	for i := range marks {
		all = append(all, marks[i][:])
	}
	slices.SortFunc(all, bytes.Compare)
	o.Unsigned = slices.Concat(slices.CompactFunc(all, bytes.Equal)...)
}

// Merge adds what another store's origin says.
func (o *Origin) Merge(other Origin) {
	var marks []Mark
	for mark := range slices.Chunk(other.Unsigned, markSize) {
		marks = append(marks, Mark(mark))
	}
	o.Add(marks)
	o.IDs = slices.Compact(slices.Sorted(slices.Values(slices.Concat(o.IDs, other.IDs))))
	if other.Since.Before(o.Since) {
		o.Since = other.Since
	}
	if other.UnsignedUntil.After(o.UnsignedUntil) {
		o.UnsignedUntil = other.UnsignedUntil
	}
}

// NewOrigin returns the origin of a store in which signing begins now.
func NewOrigin(unsigned []Mark) Origin {
	now := time.Now().UTC()
	origin := Origin{Version: originVersion, IDs: []string{rand.Text()}, Since: now, UnsignedUntil: now}
	origin.Add(unsigned)
	return origin
}

// ErrNotBegun is the error for the origin of a store that no gateway that signs has used.
var ErrNotBegun = errors.New("no gateway that signs its records has used this store")

// ErrOriginRemoved is the error for the origin of a store that has had one.
var ErrOriginRemoved error = Fault{OriginKey, "was removed"}

// ErrOriginReplaced is the error for another origin than this machine has seen in the store.
var ErrOriginReplaced error = Fault{OriginKey, "was replaced"}

// Origin reads the origin once.
func (s *Store) Origin(ctx context.Context) (*Origin, error) {
	if origin, _ := s.knownOrigin(); origin != nil {
		return origin, nil
	}
	origin, err := s.readOrigin(ctx)
	if !errors.Is(err, fs.ErrNotExist) {
		return origin, err
	}
	checkpoints, err := s.Shared.List(ctx, CheckpointsPrefix)
	if err != nil {
		return nil, err
	}
	if len(checkpoints) == 0 && s.RememberedID() == "" {
		return nil, ErrNotBegun
	}
	// Another replica may have begun between the two calls.
	if origin, err = s.readOrigin(ctx); errors.Is(err, fs.ErrNotExist) {
		return nil, ErrOriginRemoved
	}
	return origin, err
}

// OriginsFolder is where a state folder remembers each store's origin, so that whoever empties a store cannot have
// it begun again, with their own records as the old ones.
const OriginsFolder = "origins"

func (s *Store) memory() (statedir.Dir, string) {
	var name string
	if bucket, ok := s.Shared.(fmt.Stringer); ok {
		name = bucket.String()
	}
	return statedir.Dir(s.StateDir).Sub(OriginsFolder), statedir.Name(name)
}

// RememberedID returns an id that the origin must have, or nothing.
func (s *Store) RememberedID() string {
	if origin, _ := s.knownOrigin(); origin != nil {
		return origin.IDs[0]
	}
	id, _ := statedir.Load[string](s.memory())
	return id
}

func (s *Store) knownOrigin() (*Origin, time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.origin, s.originAt
}

func (s *Store) readOrigin(ctx context.Context) (*Origin, error) {
	origin, err := Load[Origin](ctx, s, OriginKey, originVersion)
	if err != nil {
		return nil, err
	}
	if id := s.RememberedID(); id != "" && !slices.Contains(origin.IDs, id) {
		return nil, ErrOriginReplaced
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.origin, s.originAt = &origin, time.Now()
	return &origin, nil
}

// Begin returns the origin. If there has never been one, it makes one with the marks that survey returns.
func (s *Store) Begin(ctx context.Context, survey func(context.Context) ([]Mark, error)) (*Origin, error) {
	origin, err := s.Origin(ctx)
	if errors.Is(err, ErrNotBegun) {
		origin, err = s.makeOrigin(ctx, survey)
	}
	return origin, err
}

// Remember keeps an origin's id in the state folder.
func (s *Store) Remember(origin *Origin) error {
	dir, name := s.memory()
	return statedir.Save(dir, name, origin.IDs[0])
}

func (s *Store) makeOrigin(ctx context.Context, survey func(context.Context) ([]Mark, error)) (*Origin, error) {
	marks, err := survey(ctx)
	if err != nil {
		return nil, err
	}
	content, err := s.Keys.Encode(OriginKey, NewOrigin(marks))
	if err != nil {
		return nil, err
	}
	if err := s.Shared.Swap(ctx, OriginKey, content, store.Absent); err != nil && !errors.Is(err, store.ErrChanged) {
		return nil, err
	}
	return s.readOrigin(ctx)
}

// ReplaceOrigin is for a migration. Running replicas read the new one when they next meet an unsigned record.
func (s *Store) ReplaceOrigin(ctx context.Context, origin Origin) error {
	if err := s.Save(ctx, OriginKey, origin); err != nil {
		return err
	}
	_, err := s.readOrigin(ctx)
	return err
}

// originCacheTime keeps a run of forged records from causing a read of the origin for each.
const originCacheTime = 2 * time.Second

// originSays reads the origin again before it gives no for an answer, since a migration may have added to it.
func (s *Store) originSays(ctx context.Context, question func(*Origin) bool) (bool, error) {
	origin, err := s.Origin(ctx)
	if err != nil {
		return false, err
	}
	if _, at := s.knownOrigin(); !question(origin) && time.Since(at) > originCacheTime {
		if current, err := s.readOrigin(ctx); err == nil {
			origin = current
		}
	}
	return question(origin), nil
}

// CheckUnsigned returns nil if a record that has no signature is from before signing began.
func (s *Store) CheckUnsigned(ctx context.Context, name string, mark Mark) error {
	isOld, err := s.originSays(ctx, func(origin *Origin) bool { return origin.has(mark) })
	if errors.Is(err, ErrNotBegun) {
		return nil
	}
	if err == nil && !isOld {
		return Fault{name, "has no signature, and was not there when signing began: it was forged, edited or moved, " +
			"or an older gateway wrote it since"}
	}
	return err
}

// migratedField ends a record that a migration has signed, and names the origin that vouched for it.
var migratedField = regexp.MustCompile(`,"migrated":"(\w+)"$`)

// SignOld signs a record from before signing began. The signature counts only in a store with this origin, so
// nothing is gained by showing a migration another.
func (s *Store) SignOld(ctx context.Context, key string, content []byte) ([]byte, error) {
	origin, err := s.Origin(ctx)
	if err == nil {
		err = s.CheckUnsigned(ctx, key, MarkOf(key, content))
	}
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(content, &fields) != nil || len(fields) == 0 {
		return nil, Fault{key, "is damaged"}
	}
	object := bytes.TrimSuffix(bytes.TrimSpace(content), []byte("}"))
	return s.Keys.Sign(key, fmt.Appendf(slices.Clone(object), `,"migrated":%q}`, origin.IDs[0]))
}

// checkMigrated is for a record whose signature holds.
func (s *Store) checkMigrated(ctx context.Context, key string, content []byte) error {
	const longestField = 64
	end := bytes.LastIndex(content, []byte(fieldStart))
	match := migratedField.FindSubmatch(content[max(0, end-longestField):end])
	if match == nil {
		return nil
	}
	isOurs, err := s.originSays(ctx, func(origin *Origin) bool { return slices.Contains(origin.IDs, string(match[1])) })
	if !isOurs && (err == nil || errors.Is(err, ErrNotBegun)) {
		return Fault{key, "was signed by a migration that saw another origin than this store's"}
	}
	return err
}
