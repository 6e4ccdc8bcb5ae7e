// Package auth signs people in at an OpenID Connect provider, and keeps their sign-ins in the store.
package auth

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// Objects are named by digests, so no text from a client or a provider is ever part of a path.
const (
	allPrefix = "signins/"
	// keysPrefix has a record for each key that is signed in.
	keysPrefix = allPrefix + "keys/"
	// namesPrefix has each name's latest sign-in, which reserves the name for one of the provider's subjects.
	namesPrefix = allPrefix + "names/"
)

const recordVersion = 1

type record struct {
	Version int    `json:"version"`
	Key     string `json:"key"` // the fingerprint, for whoever reads the store
	policy.SignIn
}

func objectOfKey(key ssh.PublicKey) string { return keysPrefix + fileName(key.Marshal()) }

func objectOfName(user string) string { return namesPrefix + fileName([]byte(user)) }

func fileName(content []byte) string {
	digest := sha256.Sum256(content)
	return hex.EncodeToString(digest[:]) + ".json"
}

const (
	errKeyTaken  = Refusal("this key is signed in as someone else; use a key of your own")
	errNameTaken = Refusal("another account at the provider is signed in under this name")
)

// SaveSignIn binds a key to a person, or renews that. The key must have signed. Nothing is
// written until announce, which is called at most once, has succeeded.
func SaveSignIn(
	ctx context.Context, objects store.Store, cfg *config.Config, key ssh.PublicKey, signIn policy.SignIn,
	announce func() error,
) error {
	announce = sync.OnceValue(announce)
	isAnothers := func(held policy.SignIn) bool {
		return held.Subject != signIn.Subject && signIn.Since.Before(cfg.SignInEnds(held))
	}
	content, err := json.Marshal(record{Version: recordVersion, Key: ssh.FingerprintSHA256(key), SignIn: signIn})
	if err != nil {
		return err
	}
	// Both objects are read before either is written, so that a refusal stores nothing.
	return store.Retry(func() error {
		ofKey, keyRevision, err := loadIfAny(ctx, objects, objectOfKey(key))
		if err != nil {
			return err
		}
		if isAnothers(ofKey.SignIn) {
			return errKeyTaken
		}
		ofName, nameRevision, err := loadIfAny(ctx, objects, objectOfName(signIn.User))
		if err != nil {
			return err
		}
		if isAnothers(ofName.SignIn) {
			return errNameTaken
		}
		if err := announce(); err != nil {
			return err
		}
		if err := objects.Swap(ctx, objectOfName(signIn.User), content, nameRevision); err != nil {
			return err
		}
		return objects.Swap(ctx, objectOfKey(key), content, keyRevision)
	})
}

// ErrDamaged reports a record that the store returned, but that makes no sense.
var ErrDamaged = errors.New("a sign-in cannot be read")

// loadIfAny returns an empty record for a missing object.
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

// Sweep deletes the sign-ins that expired a while ago.
func Sweep(ctx context.Context, objects store.Store) error {
	return VoidWhere(ctx, objects, func(signIn policy.SignIn) bool { return time.Since(signIn.Until) > keepExpired })
}

// parallelReads lets thousands of records in S3 be read within seconds.
const parallelReads = 32

// deleteWhere returns the sign-ins of the keys that it deleted, and the first error.
func deleteWhere(ctx context.Context, objects store.Store, matches func(policy.SignIn) bool) ([]policy.SignIn, error) {
	entries, err := objects.List(ctx, allPrefix)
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
				if err == nil && strings.HasPrefix(entry.Key, keysPrefix) {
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
