package transfer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/metadata"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// local is this machine's files.
type local struct{}

func (local) Stat(name string) (plan.Info, error)  { return describe(os.Stat(name)) }
func (local) Lstat(name string) (plan.Info, error) { return describe(os.Lstat(name)) }

func (local) ReadLink(name string) (string, error) {
	target, err := os.Readlink(name)
	return filepath.ToSlash(target), err
}

// RealPath does without filepath.Abs, which would cancel a ".." against a link in $PWD.
// Windows itself does that.
func (l local) RealPath(name string) (resolved string, err error) {
	switch {
	case l.isWindows():
		name, err = filepath.Abs(name)
	case !filepath.IsAbs(name):
		var here string
		here, err = os.Getwd()
		name = here + "/" + name
	}
	if err != nil {
		return "", err
	}
	resolved, err = filepath.EvalSymlinks(name)
	return filepath.ToSlash(resolved), err
}

// List reads in batches, since the system's descriptions are several times the size of ours.
func (local) List(name string) (entries []plan.Entry, err error) {
	folder, err := os.Open(name)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, fs.ErrNotExist // SFTP says the same.
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	for {
		batch, err := folder.Readdir(1024)
		for _, info := range batch {
			described, _ := describe(info, nil)
			entries = append(entries, plan.Entry{Name: info.Name(), Info: described})
		}
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (local) open(name string, flag int, perm fs.FileMode) (file, error) {
	opened, err := os.OpenFile(name, flag, perm)
	if err != nil {
		return nil, err
	}
	return opened, nil
}

func (local) mkdir(name string, perm fs.FileMode) error { return os.Mkdir(name, perm) }
func (local) symlink(target, name string) error         { return os.Symlink(target, name) }
func (local) chmod(name string, mode fs.FileMode) error { return os.Chmod(name, mode) }
func (local) chown(name string, uid, gid uint32) error  { return os.Lchown(name, int(uid), int(gid)) }
func (local) remove(name string) error                  { return os.Remove(name) }
func (local) rename(from, to string) error              { return statedir.Rename(from, to) }
func (local) isWindows() bool                           { return runtime.GOOS == "windows" }

func (local) chtimes(name string, accessed, modified time.Time) error {
	return os.Chtimes(name, accessed, modified)
}

func (local) sameMetadata(ctx context.Context, a, b string) (bool, error) {
	return metadata.Same(ctx, a, b), ctx.Err()
}

func (local) digest(ctx context.Context, name string, size int64) (string, error) {
	opened, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = opened.Close() }()
	return digestOf(ctx, opened, size)
}

func digestOf(ctx context.Context, in io.ReaderAt, size int64) (string, error) {
	sum := sha256.New()
	buffer := make([]byte, min(size, smallFileSize))
	for offset := int64(0); offset < size; offset += smallFileSize {
		piece := io.NewSectionReader(in, offset, min(smallFileSize, size-offset))
		if _, err := io.CopyBuffer(sum, piece, buffer); err != nil {
			return "", err
		}
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func (l local) run(ctx context.Context, script string, arguments ...string) (string, error) {
	if l.isWindows() {
		return "", errNoCommands
	}
	output, err := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", script, "sh"}, arguments...)...).Output()
	if err != nil {
		return "", errors.Join(errNoCommands, err)
	}
	return string(output), nil
}

// isPlainName reports whether a name stays inside its folder on this system.
func isPlainName(name string) bool {
	return name != "." && name == filepath.Base(name) && filepath.IsLocal(name)
}
