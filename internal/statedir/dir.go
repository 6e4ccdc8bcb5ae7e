// Package statedir keeps what ssm-proxy remembers between runs, and has the one atomic write.
package statedir

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

// lockPoll is how often a file lock is tried, since a wait for one cannot be cancelled.
const lockPoll = 5 * time.Millisecond

// Dir is a folder of state. The empty Dir holds nothing and refuses writes.
type Dir string

var errNoDir = errors.New("there is no state folder; set SSM_PROXY_STATE_DIR")

// Default returns the user's state folder, without creating it.
func Default() Dir {
	if dir := os.Getenv("SSM_PROXY_STATE_DIR"); dir != "" {
		return Dir(dir)
	}
	home, _ := os.UserHomeDir()
	var base string
	switch xdg := os.Getenv("XDG_STATE_HOME"); {
	case runtime.GOOS == "windows":
		base = os.Getenv("LocalAppData")
	case filepath.IsAbs(xdg):
		base = xdg
	case runtime.GOOS == "darwin":
		base = filepath.Join(home, "Library", "Application Support")
	default:
		base = filepath.Join(home, ".local", "state")
	}
	if !filepath.IsAbs(base) {
		return ""
	}
	return Dir(filepath.Join(base, "ssm-proxy"))
}

// Sub returns a folder inside d.
func (d Dir) Sub(name string) Dir {
	if d == "" {
		return ""
	}
	return Dir(d.Path(name))
}

// Path returns the path of a file in d.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Name turns any texts into a file name.
func Name(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

func (d Dir) create() error {
	if d == "" {
		return errNoDir
	}
	return os.MkdirAll(string(d), 0o700)
}

// formatVersion is that of the envelope and of every record in one.
const formatVersion = 1

type envelope[T any] struct {
	Version int `json:"version"`
	Record  T   `json:"record"`
}

// maxRecordSize allows for the records that list a fleet, at about 100 bytes for each machine.
const maxRecordSize = 64 << 20

// Load reads a record that Save wrote.
func Load[T any](d Dir, name string) (T, error) {
	var stored envelope[T]
	var none T
	if d == "" {
		return none, errNoDir
	}
	content, err := bounded.ReadFile(d.Path(name), maxRecordSize)
	if err != nil {
		return none, err
	}
	if err := json.Unmarshal(content, &stored); err != nil || stored.Version != formatVersion {
		return none, fmt.Errorf("%s is damaged, or from a newer ssm-proxy", d.Path(name))
	}
	return stored.Record, nil
}

// Save replaces a record atomically, readable by its owner alone.
func Save[T any](d Dir, name string, record T) error {
	content, err := Encode(record)
	if err != nil {
		return err
	}
	if err := d.create(); err != nil {
		return err
	}
	return WriteFile(d.Path(name), content, WriteOptions{})
}

// Encode returns a record as Load expects it.
func Encode[T any](record T) ([]byte, error) {
	content, err := json.Marshal(envelope[T]{formatVersion, record})
	return append(content, '\n'), err
}

// Lock excludes other processes that lock the same name. Where the folder cannot
// hold a lock it excludes nobody, so use it only to save work.
func (d Dir) Lock(ctx context.Context, name string) (unlock func()) {
	if d.create() != nil {
		return func() {}
	}
	lock := flock.New(d.Path(name + ".lock"))
	_, _ = lock.TryLockContext(ctx, lockPoll)
	return func() { _ = lock.Close() }
}

// ErrLocked says that another process holds a lock.
var ErrLocked = errors.New("locked by another process")

// TryLock is Lock without the wait. Its error is [ErrLocked], or why the folder can hold no lock.
// Unlocking removes the lock's file, so the name need not be one that is used again.
func (d Dir) TryLock(name string) (unlock func(), err error) {
	if err := d.create(); err != nil {
		return func() {}, err
	}
	lock := flock.New(d.Path(name + ".lock"))
	held, err := lock.TryLock()
	if !held {
		return func() {}, cmp.Or(err, ErrLocked)
	}
	// The last holder may have removed the file between our opening and locking it.
	opened, _ := lock.Stat()
	if current, _ := os.Stat(lock.Path()); !os.SameFile(opened, current) {
		_ = lock.Close()
		return func() {}, ErrLocked
	}
	return func() {
		_ = os.Remove(lock.Path())
		_ = lock.Close()
	}, nil
}

// Sweep deletes the files in d that were last written more than age ago.
func (d Dir) Sweep(age time.Duration) {
	if d == "" {
		return
	}
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && time.Since(info.ModTime()) > age {
			_ = os.Remove(d.Path(entry.Name()))
		}
	}
}
