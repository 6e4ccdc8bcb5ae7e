package auth

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// NewKeysPrefix has, for each person, the keys that the device flow has signed in lately.
const NewKeysPrefix = "newkeys/"

// A NewKey is one that was signed in for the first time.
type NewKey struct {
	Key    string    `json:"key"`
	Source string    `json:"source"`
	Since  time.Time `json:"since"`
	// Told has the keys at whose logins it has been shown. Each has its turn, so that a stranger's cannot hide it.
	Told []string `json:"told"`
}

type newKeys struct {
	Version int      `json:"version"`
	Keys    []NewKey `json:"keys"`
}

const (
	maxNewKeys  = 50
	keepNewKeys = 30 * 24 * time.Hour
	// takeTimeout is what a store that hangs may cost a login.
	takeTimeout = 2 * time.Second
)

// changeNewKeys writes only if change reports that it has changed something.
func changeNewKeys(ctx context.Context, records *signed.Store, user string, change func(*newKeys) bool) error {
	key := NewKeysPrefix + fileName([]byte(user))
	return store.Retry(func() error {
		content, revision, err := records.Shared.Get(ctx, key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		list, _ := signed.Decode[newKeys](records.Keys, key, content, recordVersion) // One at fault is begun again.
		list.Version = recordVersion
		list.Keys = slices.DeleteFunc(list.Keys, func(k NewKey) bool { return time.Since(k.Since) > keepNewKeys })
		if !change(&list) {
			return nil
		}
		if content, err = records.Keys.Encode(key, list); err != nil {
			return err
		}
		return records.Shared.Swap(ctx, key, content, revision)
	})
}

// NoteNewKey notes the key of a sign-in, unless that is a renewal.
func NoteNewKey(ctx context.Context, records *signed.Store, id policy.Identity, source string) error {
	return changeNewKeys(ctx, records, id.User, func(list *newKeys) bool {
		if slices.ContainsFunc(list.Keys, func(k NewKey) bool { return k.Key == id.Fingerprint() }) {
			return false
		}
		list.Keys = append(list.Keys[max(0, len(list.Keys)+1-maxNewKeys):], NewKey{
			Key: id.Fingerprint(), Source: source, Since: id.SignIn.Since, Told: []string{id.Fingerprint()},
		})
		return true
	})
}

// TakeNewKeys returns the person's keys that have not yet been shown at a login with this one. If the store fails,
// a later login gets them.
func TakeNewKeys(records *signed.Store, id policy.Identity) (untold []NewKey) {
	ctx, cancel := context.WithTimeout(context.Background(), takeTimeout)
	defer cancel()
	_ = changeNewKeys(ctx, records, id.User, func(list *newKeys) bool {
		untold = nil
		for i, k := range list.Keys {
			if !slices.Contains(k.Told, id.Fingerprint()) {
				untold = append(untold, k)
				// The first is the key itself.
				list.Keys[i].Told = slices.Concat(k.Told[:1], k.Told[max(1, len(k.Told)-maxNewKeys):], []string{id.Fingerprint()})
			}
		}
		return untold != nil
	})
	return untold
}
