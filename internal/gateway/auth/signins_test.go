package auth

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// renewing is a store in which an object is replaced just after the first read.
type renewing struct {
	store.Store
	with record
	once sync.Once
}

func (r *renewing) Get(ctx context.Context, key string) ([]byte, store.Revision, error) {
	content, revision, err := r.Store.Get(ctx, key)
	r.once.Do(func() { err = errors.Join(err, store.Save(ctx, r.Store, key, r.with)) })
	return content, revision, err
}

func TestARenewalDuringADeletionIsJudgedAfresh(t *testing.T) {
	annUntil := func(until time.Time) record {
		return record{Version: recordVersion, SignIn: policy.SignIn{User: "ann", Until: until}}
	}
	for name, c := range map[string]struct {
		remove func(context.Context, store.Store) error
		left   int
	}{
		"a sweep keeps it": {Sweep, 1},
		"a disconnection voids it": {func(ctx context.Context, objects store.Store) error {
			_, err := VoidSignIns(ctx, objects, "ann")
			return err
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, folder := t.Context(), store.Folder(t.TempDir())
			if err := store.Save(ctx, folder, KeysPrefix+"ann.json", annUntil(time.Now().Add(-2*keepExpired))); err != nil {
				t.Fatal(err)
			}
			if err := c.remove(ctx, &renewing{Store: folder, with: annUntil(time.Now().Add(time.Hour))}); err != nil {
				t.Fatal(err)
			}
			if entries, err := folder.List(ctx, KeysPrefix); err != nil || len(entries) != c.left {
				t.Errorf("left %v, %v", entries, err)
			}
		})
	}
}
