package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/client/openssh"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

func readIfAny(path string) (string, error) {
	content, err := bounded.ReadFile(path, openssh.MaxConfigSize)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return string(content), err
}

// own gives something new the owner of the user's file, or failing that of the folder
// that it is in. ssh refuses the files of others, and root's private ones cannot be read.
func (s *Setup) own(path string) error {
	if _, err := os.Stat(s.config); err == nil {
		return copyOwner(s.config, path)
	}
	if s.isDefault {
		return nil
	}
	return copyOwner(filepath.Dir(path), path)
}

func (s *Setup) makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return s.own(dir)
}

// followLinks returns the file at the end of any links, which need not exist yet.
func followLinks(path string) (string, error) {
	const maxLinks = 40
	for range maxLinks {
		dir, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", err
		}
		target, err := os.Readlink(path)
		if err != nil {
			return filepath.Join(dir, filepath.Base(path)), nil
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(dir, target)
		}
		path = target
	}
	return "", errors.New("too many links")
}

// replace rewrites a file in one step that survives a crash. The file keeps its
// access rights; a new one is private.
func (s *Setup) replace(path, content string) error {
	path, err := followLinks(path)
	if err != nil {
		return err
	}
	prepare := func(draft *os.File) error { return s.own(draft.Name()) }
	if info, err := os.Stat(path); err == nil {
		prepare = func(draft *os.File) error { return s.keepAccess(path, info, draft) }
	}
	return statedir.WriteFile(path, []byte(content), statedir.WriteOptions{Durable: true, Prepare: prepare})
}

// backUp saves the user's file, and never overwrites an earlier backup.
func (s *Setup) backUp(content string) error {
	if content == "" {
		return nil
	}
	path := s.config + ".ssm-proxy-backup"
	for n := 2; ; n++ {
		earlier, err := readIfAny(path)
		if err != nil || earlier == content {
			return err
		}
		if earlier == "" {
			break
		}
		path = fmt.Sprintf("%s.ssm-proxy-backup-%d", s.config, n)
	}
	if err := s.replace(path, content); err != nil {
		return err
	}
	s.say("Saved a backup as %s.", path)
	return nil
}

const (
	// lockTimeout allows for a script that sets up a hundred suffixes at once.
	lockTimeout = 2 * time.Minute
	// lockPoll is how often the lock is tried, since a wait for it cannot be cancelled.
	lockPoll = 10 * time.Millisecond
)

func (s *Setup) lockPath() string { return filepath.Join(s.ownDir, "setup.lock") }

// lock serialises concurrent runs, so that none loses another's block.
func (s *Setup) lock(ctx context.Context) (unlock func(), err error) {
	if err := s.makeDir(s.ownDir); err != nil {
		return nil, cannotEdit(s.ownDir, err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, errors.New("another setup is holding it"))
	defer cancel()
	lock := flock.New(s.lockPath())
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return nil, cannotEdit(s.lockPath(), cmp.Or(context.Cause(ctx), err))
	}
	_ = s.own(s.lockPath())
	return func() { _ = lock.Close() }, nil
}
