// Package storetest has a store for tests that need an outage but no network.
package storetest

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// ErrDown is the error of a Remote that is down.
var ErrDown = errors.New("the store is down")

// Remote is a folder that stands for a bucket.
type Remote struct {
	store.Folder
	Down atomic.Bool
}

// NewRemote returns an empty store.
func NewRemote(t testing.TB) *Remote { return &Remote{Folder: store.Folder(t.TempDir())} }

// Get fails while the store is down.
func (r *Remote) Get(ctx context.Context, key string) ([]byte, store.Revision, error) {
	if r.Down.Load() {
		return nil, store.Absent, ErrDown
	}
	return r.Folder.Get(ctx, key)
}

// Swap fails while the store is down.
func (r *Remote) Swap(ctx context.Context, key string, content []byte, from store.Revision) error {
	if r.Down.Load() {
		return ErrDown
	}
	return r.Folder.Swap(ctx, key, content, from)
}

// Open fails while the store is down.
func (r *Remote) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	if r.Down.Load() {
		return nil, ErrDown
	}
	return r.Folder.Open(ctx, key)
}

// Put fails while the store is down.
func (r *Remote) Put(ctx context.Context, key string, content io.ReadSeeker) error {
	if r.Down.Load() {
		return ErrDown
	}
	return r.Folder.Put(ctx, key, content)
}

// Delete fails while the store is down.
func (r *Remote) Delete(ctx context.Context, key string) error {
	if r.Down.Load() {
		return ErrDown
	}
	return r.Folder.Delete(ctx, key)
}

// DeleteIf fails while the store is down.
func (r *Remote) DeleteIf(ctx context.Context, key string, at store.Revision) error {
	if r.Down.Load() {
		return ErrDown
	}
	return r.Folder.DeleteIf(ctx, key, at)
}

// List fails while the store is down.
func (r *Remote) List(ctx context.Context, prefix string) ([]store.Entry, error) {
	if r.Down.Load() {
		return nil, ErrDown
	}
	return r.Folder.List(ctx, prefix)
}
