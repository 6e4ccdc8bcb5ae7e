package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// Folder is a Store with a file for each object. Processes may share it. Names that start with
// a dot are its own.
type Folder string

func (f Folder) path(key string) (string, error) {
	if err := checkKey(key); err != nil {
		return "", err
	}
	return filepath.Join(string(f), filepath.FromSlash(key)), nil
}

// Open opens the object's file.
func (f Folder) Open(_ context.Context, key string) (io.ReadCloser, error) {
	name, err := f.path(key)
	if err != nil {
		return nil, err
	}
	return os.Open(name)
}

// Get gives a digest of the content as the revision.
func (f Folder) Get(ctx context.Context, key string) ([]byte, Revision, error) {
	file, err := f.Open(ctx, key)
	if err != nil {
		return nil, Absent, err
	}
	defer func() { _ = file.Close() }()
	content, err := bounded.ReadAll(file, key, MaxSmall)
	digest := sha256.Sum256(content)
	return content, Revision(hex.EncodeToString(digest[:])), err
}

// Swap writes the object's file.
func (f Folder) Swap(ctx context.Context, key string, content []byte, from Revision) error {
	return f.ifAt(ctx, key, from, func() error { return f.Put(ctx, key, bytes.NewReader(content)) })
}

// DeleteIf removes the object's file.
func (f Folder) DeleteIf(ctx context.Context, key string, at Revision) error {
	return f.ifAt(ctx, key, at, func() error { return f.Delete(ctx, key) })
}

// ifAt compares the revision and makes a change, under a lock on the object's folder.
func (f Folder) ifAt(ctx context.Context, key string, from Revision, change func() error) error {
	name, err := f.prepare(key)
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(filepath.Dir(name), ".lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := f.handOver(lock.Path()); err != nil {
		return err
	}

	_, current, err := f.Get(ctx, key)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if current != from {
		return ErrChanged
	}
	return change()
}

// Put returns once the object is on disk.
func (f Folder) Put(_ context.Context, key string, content io.ReadSeeker) error {
	name, err := f.prepare(key)
	if err != nil {
		return err
	}
	return statedir.WriteFile(name, nil, statedir.WriteOptions{Durable: true, Prepare: func(draft *os.File) error {
		if _, err := io.Copy(draft, content); err != nil {
			return err
		}
		return f.handOver(draft.Name())
	}})
}

// prepare makes the folders that lead to a key, and returns its file's name.
func (f Folder) prepare(key string) (string, error) {
	name, err := f.path(key)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return "", err
	}
	for dir := path.Dir(key); dir != "."; dir = path.Dir(dir) {
		if err := f.handOver(filepath.Join(string(f), dir)); err != nil {
			return "", err
		}
	}
	return name, nil
}

// Delete removes the object's file.
func (f Folder) Delete(_ context.Context, key string) error {
	name, err := f.path(key)
	if err != nil {
		return err
	}
	if err := os.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// List walks only the folders that can hold a match.
func (f Folder) List(_ context.Context, prefix string) ([]Entry, error) {
	var entries []Entry
	visit := func(key string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case entry.IsDir() && key != "." && !strings.HasPrefix(key+"/", prefix) && !strings.HasPrefix(prefix, key+"/"):
			return fs.SkipDir
		case entry.IsDir() || strings.HasPrefix(entry.Name(), ".") || !strings.HasPrefix(key, prefix):
			return nil
		}
		// An object that has just been deleted has no information, and is left out.
		if info, err := entry.Info(); err == nil {
			entries = append(entries, Entry{Key: key, Size: info.Size(), Modified: info.ModTime()})
		}
		return nil
	}
	// Starting at the prefix's own folder also serves if that is a link to another disk.
	folder, _ := path.Split(prefix)
	if err := fs.WalkDir(os.DirFS(string(f)), path.Clean(folder), visit); err != nil {
		return nil, fmt.Errorf("in %s: %w", f, err)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries, nil
}
