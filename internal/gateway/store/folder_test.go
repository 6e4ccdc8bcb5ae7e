package store

import (
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestFolder(t *testing.T) { checkStore(t, Folder(t.TempDir())) }

// checkStore checks what every Store promises, on one that is empty.
func checkStore(t *testing.T, store Store) {
	ctx := t.Context()
	if _, _, err := store.Get(ctx, "a/one"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing object: %v", err)
	}
	race := func(from Revision) {
		t.Helper()
		var winners atomic.Int32
		var writers sync.WaitGroup
		for i := range 8 {
			writers.Go(func() {
				err := store.Swap(ctx, "a/one", []byte(string(from)+strconv.Itoa(i)), from)
				if err == nil {
					winners.Add(1)
				} else if !errors.Is(err, ErrChanged) {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		if winners.Load() != 1 {
			t.Errorf("%d writers won from revision %q", winners.Load(), from)
		}
	}
	race(Absent)
	_, revision, err := store.Get(ctx, "a/one")
	if err != nil {
		t.Fatal(err)
	}
	race(revision)
	if err := store.DeleteIf(ctx, "a/one", revision); !errors.Is(err, ErrChanged) {
		t.Errorf("deleting an earlier revision: %v", err)
	}

	for _, key := range []string{"a/b/two", "a-b/three", "b/gone"} {
		if err := store.Put(ctx, key, strings.NewReader(key)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(store.Delete(ctx, "b/gone"), store.Delete(ctx, "b/gone")); err != nil {
		t.Error(err)
	}
	for prefix, want := range map[string][]string{
		"": {"a-b/three", "a/b/two", "a/one"}, "a/": {"a/b/two", "a/one"}, "a/o": {"a/one"}, "c/": nil,
	} {
		entries, err := store.List(ctx, prefix)
		var keys []string
		for _, entry := range entries {
			keys = append(keys, entry.Key)
		}
		if err != nil || !slices.Equal(keys, want) {
			t.Errorf("under %q: got %q, %v", prefix, keys, err)
		}
	}
}

func TestAKeyStaysInItsFolder(t *testing.T) {
	for _, key := range []string{"../out", "/out", "a/../../out", "a/.lock", `a\b`, ""} {
		if err := Folder(t.TempDir()).Put(t.Context(), key, strings.NewReader("")); err == nil {
			t.Errorf("%q was taken", key)
		}
	}
}
