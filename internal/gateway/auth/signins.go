// Package auth signs people in at an OpenID Connect provider, and keeps their sign-ins in the store.
package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// Objects are named by digests, so no text from a client or a provider is ever part of a path.
const (
	// Prefix is where the store has sign-ins.
	Prefix = "signins/"
	// KeysPrefix has a record for each key that is signed in.
	KeysPrefix = Prefix + "keys/"
	// NamesPrefix has each name's latest sign-in, which reserves the name for one of the provider's subjects.
	NamesPrefix = Prefix + "names/"
)

const recordVersion = 1

type record struct {
	Version int    `json:"version"`
	Key     string `json:"key"` // the fingerprint, for whoever reads the store
	policy.SignIn
}

func objectOfKey(key ssh.PublicKey) string { return KeysPrefix + fileName(key.Marshal()) }

// Objects returns where the store has the sign-in of a user's key, which is given by its fingerprint.
// A job's reserves no name.
func Objects(user, fingerprint string, isJob bool) []string {
	digest, _ := base64.RawStdEncoding.DecodeString(strings.TrimPrefix(fingerprint, "SHA256:"))
	objects := []string{KeysPrefix + hex.EncodeToString(digest) + ".json"}
	if isJob {
		return objects
	}
	return append(objects, objectOfName(user))
}

func objectOfName(user string) string { return NamesPrefix + fileName([]byte(user)) }

func fileName(content []byte) string {
	digest := sha256.Sum256(content)
	return hex.EncodeToString(digest[:]) + ".json"
}

const (
	errKeyTaken  = Refusal("this key is signed in as someone else; use a key of your own")
	errNameTaken = Refusal("another account at the provider is signed in under this name")
)

// SaveSignIn binds a key to a person, or renews that. The key must have signed, or be nil for a browser, for which
// only the name is reserved. Nothing is written until announce, which is called at most once, has succeeded.
func SaveSignIn(
	ctx context.Context, records *signed.Store, cfg *config.Config, key ssh.PublicKey, signIn policy.SignIn,
	announce func() error,
) error {
	announce = sync.OnceValue(announce)
	stored := record{recordVersion, policy.Identity{Key: key}.Fingerprint(), signIn}
	isAnothers := func(held policy.SignIn) bool {
		isSame := held.Workload == signIn.Workload && (held.Subject == signIn.Subject || held.Workload != "")
		return !isSame && signIn.Since.Before(cfg.SignInEnds(held))
	}
	// Both objects are read before either is written, so that a refusal stores nothing.
	return store.Retry(func() error {
		type claim struct {
			name     string
			taken    Refusal
			revision store.Revision
		}
		var objects []claim
		if signIn.Workload == "" { // A workload's jobs share its name.
			objects = append(objects, claim{name: objectOfName(signIn.User), taken: errNameTaken})
		}
		if key != nil {
			objects = append(objects, claim{name: objectOfKey(key), taken: errKeyTaken})
		}
		for i := len(objects) - 1; i >= 0; i-- {
			held, revision, err := loadSigned(ctx, records, objects[i].name)
			// A record that is not to be believed reserves nothing.
			if err != nil && !signed.IsFault(err) && !errors.Is(err, ErrNotMigrated) {
				return err
			}
			if isAnothers(held.SignIn) {
				return objects[i].taken
			}
			objects[i].revision = revision
		}
		if err := announce(); err != nil {
			return err
		}
		for _, object := range objects {
			content, err := records.Keys.Encode(object.name, stored)
			if err == nil {
				err = records.Shared.Swap(ctx, object.name, content, object.revision)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// ErrNotMigrated reports a sign-in from before the gateway signed its records.
var ErrNotMigrated = errors.New("the sign-in is from before the gateway signed its records")

// loadSigned returns an empty record for a missing object. It never returns one that the gateway did not sign.
func loadSigned(ctx context.Context, records *signed.Store, object string) (record, store.Revision, error) {
	content, revision, err := records.Shared.Get(ctx, object)
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, store.Absent, nil
	}
	if err != nil {
		return record{}, store.Absent, err
	}
	unsigned, err := records.Check(ctx, object, content, signed.MarkOf(object, content))
	if err == nil && unsigned {
		err = ErrNotMigrated
	}
	var stored record
	if err == nil && (json.Unmarshal(content, &stored) != nil || stored.Version != recordVersion) {
		err = fmt.Errorf("%s is from a newer ssm-gatewayd", object)
	}
	if err != nil {
		return record{}, revision, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return stored, revision, nil
}

// A Listed is a key's sign-in, or a browser's.
type Listed struct {
	Key    string // its fingerprint, or "browser"
	Object string // its name in the store
	policy.SignIn
	// Unsigned says that it is from before signing, and is refused.
	Unsigned bool
}

// List returns the sign-ins, expired ones too. It may return some along with an error.
func List(ctx context.Context, records *signed.Store) ([]Listed, error) {
	entries, err := records.Shared.List(ctx, KeysPrefix)
	if err == nil {
		var sessions []store.Entry
		sessions, err = records.Shared.List(ctx, string(Session))
		entries = append(entries, sessions...)
	}
	all, failures := make([]Listed, len(entries)), make([]error, len(entries))
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, entry := range entries {
		group.Go(func() error {
			stored, _, err := loadSigned(ctx, records, entry.Key)
			unsigned := errors.Is(err, ErrNotMigrated)
			if unsigned {
				stored, _, err = loadIfAny(ctx, records.Shared, entry.Key)
			}
			all[i], failures[i] = Listed{cmp.Or(stored.Key, "browser"), entry.Key, stored.SignIn, unsigned}, err
			return nil
		})
	}
	_ = group.Wait()
	return slices.DeleteFunc(all, func(l Listed) bool { return l.User == "" }), errors.Join(append(failures, err)...)
}

// ErrDamaged reports a record that the store returned, but that makes no sense.
var ErrDamaged = errors.New("a sign-in cannot be read")

// loadIfAny is loadSigned with no check, for a record that is only to be deleted or shown as unsigned.
func loadIfAny(ctx context.Context, objects store.Store, object string) (record, store.Revision, error) {
	stored, revision, err := store.Load[record](ctx, objects, object, recordVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, store.Absent, nil
	}
	if err != nil && revision != store.Absent {
		return record{}, revision, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return stored, revision, err
}

// VoidSignIns deletes a person's sign-ins, and counts those that had not expired. A record that
// cannot be read is an error, but does not keep the others from being deleted.
func VoidSignIns(ctx context.Context, objects store.Store, user string) (count int, err error) {
	deleted, err := deleteWhere(ctx, objects, func(signIn policy.SignIn) bool { return signIn.User == user })
	for _, signIn := range deleted {
		if time.Now().Before(signIn.Until) {
			count++
		}
	}
	return count, err
}

// VoidWhere deletes the sign-ins that match.
func VoidWhere(ctx context.Context, objects store.Store, matches func(policy.SignIn) bool) error {
	_, err := deleteWhere(ctx, objects, matches)
	return err
}

// keepExpired outlasts a weekend, so that on Monday a person is still told why their key fails.
const keepExpired = 72 * time.Hour

// Sweep deletes the sign-ins and the marks of tokens that expired a while ago.
func Sweep(ctx context.Context, objects store.Store) error {
	return errors.Join(sweepTokens(ctx, objects), VoidWhere(ctx, objects, func(signIn policy.SignIn) bool {
		return time.Since(signIn.Until) > keepExpired || signIn.Workload != "" && time.Since(signIn.Until) > keepJobs
	}))
}

// parallelReads lets thousands of records in S3 be read within seconds.
const parallelReads = 32

// deleteWhere returns the sign-ins of the keys and browsers that it deleted, and the first error.
func deleteWhere(ctx context.Context, objects store.Store, matches func(policy.SignIn) bool) ([]policy.SignIn, error) {
	entries, err := objects.List(ctx, Prefix)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex // guards deleted
	var deleted []policy.SignIn
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for _, entry := range entries {
		group.Go(func() error {
			return store.Retry(func() error {
				stored, revision, err := loadIfAny(ctx, objects, entry.Key)
				if err != nil || revision == store.Absent || !matches(stored.SignIn) {
					return err
				}
				err = objects.DeleteIf(ctx, entry.Key, revision)
				if err == nil && (strings.HasPrefix(entry.Key, KeysPrefix) || strings.HasPrefix(entry.Key, string(Session))) {
					mu.Lock()
					defer mu.Unlock()
					deleted = append(deleted, stored.SignIn)
				}
				return err
			})
		})
	}
	err = group.Wait()
	return deleted, err
}
