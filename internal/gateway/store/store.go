// Package store is the store that a gateway's replicas share: a folder, or an S3 bucket.
package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

// A Store holds objects by key. A key is a path with forward slashes. No reader ever sees a part
// of an object. An error for a missing object wraps [io/fs.ErrNotExist]. It is safe for concurrent use.
type Store interface {
	// Get returns a small object whole, with its revision.
	Get(ctx context.Context, key string) ([]byte, Revision, error)
	// Swap writes a small object if it is still at a revision, and otherwise fails with [ErrChanged].
	// [Absent] creates it.
	Swap(ctx context.Context, key string, content []byte, from Revision) error

	// Open reads an object of any size.
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// Put writes an object of any size, whatever was there.
	Put(ctx context.Context, key string, content io.ReadSeeker) error

	// Delete succeeds also if there is no such object.
	Delete(ctx context.Context, key string) error
	// DeleteIf deletes an object if it is still at a revision, and otherwise fails with [ErrChanged].
	DeleteIf(ctx context.Context, key string, at Revision) error
	// List returns all the objects whose keys start with prefix, in the order of their keys.
	List(ctx context.Context, prefix string) ([]Entry, error)
}

// A Revision stands for an object's content. It has a meaning only to the Store that gave it.
type Revision string

// Absent is the revision of an object that does not exist.
const Absent Revision = ""

// ErrChanged means that someone else wrote first.
var ErrChanged = errors.New("the object has changed")

// maxConflicts is far more than the writers that can be changing one object at once.
const maxConflicts = 50

// Retry calls update, which reads objects and then changes them, again while it fails with [ErrChanged].
func Retry(update func() error) (err error) {
	for range maxConflicts {
		if err = update(); !errors.Is(err, ErrChanged) {
			break
		}
	}
	return err
}

// An Entry describes an object.
type Entry struct {
	Key      string
	Size     int64
	Modified time.Time
}

func checkKey(key string) error {
	if !fs.ValidPath(key) || strings.Contains("/"+key, "/.") || strings.Contains(key, `\`) {
		return fmt.Errorf("%q cannot be a key in the store", key)
	}
	return nil
}

// MaxSmall is the most that Get reads.
const MaxSmall = 8 << 20

// Load reads a record of JSON, whose field "version" must have the given value.
func Load[T any](ctx context.Context, store Store, key string, version int) (record T, _ Revision, _ error) {
	content, revision, err := store.Get(ctx, key)
	if err != nil {
		return record, Absent, err
	}
	var header struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(content, &header) != nil || header.Version != version || json.Unmarshal(content, &record) != nil {
		return record, revision, fmt.Errorf("%s is damaged, or from a newer ssm-gatewayd", key)
	}
	return record, revision, nil
}

// Save writes a record as JSON, whatever was there.
func Save[T any](ctx context.Context, store Store, key string, record T) error {
	content, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return store.Put(ctx, key, bytes.NewReader(append(content, '\n')))
}
