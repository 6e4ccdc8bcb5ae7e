package auth

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/time/rate"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// Anyone can offer any number of keys, so only this many are looked up one by one.
const (
	readsPerSecond = 20
	readBurst      = 200
)

// ErrNotSignedIn reports a key that has no sign-in, not even an expired one.
var ErrNotSignedIn = errors.New("the key is not signed in")

// A Finder looks sign-ins up. Within a rate limit it asks the store each time. Beyond that it answers
// from a recent listing, so that a flood of unknown keys neither reaches the store nor locks anyone out.
type Finder struct {
	records *signed.Store
	reads   *rate.Limiter
	recent  atomic.Pointer[snapshot]
}

// A snapshot lists the store once, and reads each listed record at most once.
type snapshot struct {
	taken time.Time
	list  func() (map[string]readOnce, error)
}

type readOnce func() (policy.SignIn, error)

// NewFinder returns a Finder, which is safe for concurrent use.
func NewFinder(records *signed.Store) *Finder {
	return &Finder{records: records, reads: rate.NewLimiter(readsPerSecond, readBurst)}
}

// Find returns a key's sign-in, which may have expired.
func (f *Finder) Find(key ssh.PublicKey) (policy.SignIn, error) {
	object := objectOfKey(key)
	if f.reads.Allow() {
		return f.read(object)
	}
	listed, err := f.snapshot().list()
	if err != nil {
		return policy.SignIn{}, err
	}
	read, isListed := listed[object]
	if !isListed {
		return policy.SignIn{}, ErrNotSignedIn
	}
	return read()
}

// Forget drops the cached listing, so that a change to the store counts at once.
func (f *Finder) Forget() { f.recent.Store(nil) }

// findTimeout leaves a client the time to go on to a listed key when the store hangs.
const findTimeout = 5 * time.Second

func (f *Finder) read(object string) (policy.SignIn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), findTimeout)
	defer cancel()
	stored, revision, err := loadSigned(ctx, f.records, object)
	if err == nil && revision == store.Absent {
		return policy.SignIn{}, ErrNotSignedIn
	}
	return stored.SignIn, err
}

// snapshotLife is well within the ten seconds in which a voided sign-in must stop working.
const snapshotLife = 3 * time.Second

func (f *Finder) snapshot() *snapshot {
	for {
		recent := f.recent.Load()
		if recent != nil && time.Since(recent.taken) < snapshotLife {
			return recent
		}
		next := &snapshot{taken: time.Now(), list: sync.OnceValues(f.list)}
		if f.recent.CompareAndSwap(recent, next) {
			return next
		}
	}
}

func (f *Finder) list() (map[string]readOnce, error) {
	ctx, cancel := context.WithTimeout(context.Background(), findTimeout)
	defer cancel()
	entries, err := f.records.Shared.List(ctx, KeysPrefix)
	if err != nil {
		return nil, err
	}
	listed := make(map[string]readOnce, len(entries))
	for _, entry := range entries {
		listed[entry.Key] = sync.OnceValues(func() (policy.SignIn, error) { return f.read(entry.Key) })
	}
	return listed, nil
}
