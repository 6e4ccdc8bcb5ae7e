package keys

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

const (
	// retiredLife is how long an ssh that read a key's public half may take to
	// start its ProxyCommand.
	retiredLife = time.Minute

	// lockPoll is short, since a key's mutex is held only briefly and every login waits for it.
	lockPoll = 2 * time.Millisecond
	// releaseTimeout delays an exit. If it passes, the next login retires the key instead.
	releaseTimeout = 300 * time.Millisecond
)

// A Lease keeps a key file in place for one login.
//
// ssh reads the public half of an identity when it starts and the private half
// when it logs in, so a key in use must be neither replaced nor deleted. All
// logins that overlap share one key. The last to end moves it to FILE.retired,
// where ssh does not look. A login that starts within a minute moves it back,
// since its ssh may have seen it; a later one deletes it and makes another.
type Lease struct {
	path    string
	key     ssh.PublicKey
	inUse   *flock.Flock // shared; nil for a key that is not ours
	release func() error
}

// Acquire makes sure that path holds a private key, and leases it. If the file
// was made by anything else, it is used as it is and never moved.
func Acquire(ctx context.Context, path string, keyType Type) (*Lease, error) {
	l := &Lease{path: path}
	l.release = sync.OnceValue(l.retireIfLast)
	if err := l.acquire(ctx, keyType); err != nil {
		return nil, fmt.Errorf("cannot prepare the key %s: %w", path, err)
	}
	return l, nil
}

// PublicKey returns the public half of the leased key.
func (l *Lease) PublicKey() ssh.PublicKey { return l.key }

// Release ends the lease. It may be called more than once.
func (l *Lease) Release() error { return l.release() }

func (l *Lease) acquire(ctx context.Context, keyType Type) (err error) {
	if _, err := os.Lstat(l.path); err == nil && !madeByUs(l.path) {
		// Our own key may have been retired between the two looks at it.
		l.key, err = ReadPublic(l.path)
		if err == nil && !madeByUs(l.path) {
			return nil
		}
	}
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	mutex, err := l.lockMutex(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = mutex.Close() }()

	// Only a holder of the mutex ever locks this file exclusively, so it is free.
	inUse := flock.New(l.path + ".in-use")
	if err := inUse.RLock(); err != nil {
		return err
	}
	err = l.putInPlace(keyType)
	if err == nil {
		l.key, err = ReadPublic(l.path)
	}
	if err != nil {
		_ = inUse.Close()
		return err
	}
	l.inUse = inUse
	return nil
}

func (l *Lease) putInPlace(keyType Type) error {
	retired := l.retiredPath()
	revivable := false
	if info, err := os.Lstat(retired); err == nil {
		if !madeByUs(retired) {
			return fmt.Errorf("%s is in the way, and is not a key of ours", retired)
		}
		revivable = time.Since(info.ModTime()).Abs() < retiredLife
		if !revivable {
			if err := os.Remove(retired); err != nil {
				return err
			}
		}
	}
	_, err := os.Lstat(l.path)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case revivable:
		return statedir.Rename(retired, l.path)
	}
	return writeNewKey(l.path, keyType)
}

func (l *Lease) retireIfLast() error {
	if l.inUse == nil {
		return nil
	}
	defer func() { _ = l.inUse.Close() }()

	// Unlock before waiting: whoever holds the mutex may then be the one to retire the key.
	if err := l.inUse.Unlock(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	mutex, err := l.lockMutex(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = mutex.Close() }()

	last, err := l.inUse.TryLock()
	if err != nil || !last {
		return err
	}
	defer func() { _ = l.inUse.Unlock() }() // before the mutex is given up
	if !madeByUs(l.path) {
		return nil
	}
	if _, err := os.Lstat(l.retiredPath()); err == nil && !madeByUs(l.retiredPath()) {
		return fmt.Errorf("%s is in the way, and is not a key of ours", l.retiredPath())
	}
	now := time.Now()
	if err := os.Chtimes(l.path, now, now); err != nil {
		return err
	}
	return statedir.Rename(l.path, l.retiredPath())
}

func (l *Lease) retiredPath() string { return l.path + ".retired" }

func (l *Lease) lockMutex(ctx context.Context) (*flock.Flock, error) {
	mutex := flock.New(l.path + ".lock")
	if _, err := mutex.TryLockContext(ctx, lockPoll); err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", mutex.Path(), err)
	}
	return mutex, nil
}
