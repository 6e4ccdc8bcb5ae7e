package transfer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/pkg/sftp"
)

// file is a local or remote file that is open.
type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	Chmod(fs.FileMode) error
	Sync() error
}

// source is what is read from. Its paths have slashes, and links are followed, as by scp.
type source interface {
	Stat(name string) (fs.FileInfo, error)
	ReadDir(name string) ([]fs.FileInfo, error)
	RealPath(name string) (string, error)
	open(name string, flag int) (file, error)
}

// destination is what is written to. It cannot make a link.
type destination interface {
	Stat(name string) (fs.FileInfo, error)
	Chmod(name string, mode fs.FileMode) error
	Chtimes(name string, accessed, modified time.Time) error
	Remove(name string) error
	open(name string, flag int) (file, error)
	mkdir(name string) error
	// replace renames over existing, which may be nil, and keeps its owner if it can.
	replace(from, to string, existing fs.FileInfo) error
}

type localSource struct{}

func (localSource) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

func (localSource) open(name string, flag int) (file, error) { return os.OpenFile(name, flag, 0) }

func (localSource) RealPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err == nil {
		absolute, err = filepath.EvalSymlinks(absolute)
	}
	return filepath.ToSlash(absolute), err
}

func (localSource) ReadDir(name string) ([]fs.FileInfo, error) {
	dir, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	return dir.Readdir(0)
}

// localDestination is confined to one folder, whatever names the server sends.
type localDestination struct{ *os.Root }

func (d localDestination) open(name string, flag int) (file, error) {
	return d.OpenFile(name, flag, 0o666)
}

func (d localDestination) mkdir(name string) error { return d.Mkdir(name, 0o777) }

func (d localDestination) replace(from, to string, existing fs.FileInfo) error {
	if uid, gid, ok := ownerOf(existing); ok {
		_ = d.Lchown(from, uid, gid)
	}
	return d.Rename(from, to)
}

// remote is the instance, through one session.
type remote struct{ *sftp.Client }

func (r remote) open(name string, flag int) (file, error) { return r.OpenFile(name, flag) }

func (r remote) mkdir(name string) error { return r.Mkdir(name) }

func (r remote) replace(from, to string, existing fs.FileInfo) error {
	if existing != nil {
		if owner, ok := existing.Sys().(*sftp.FileStat); ok {
			_ = r.Chown(from, int(owner.UID), int(owner.GID))
		}
	}
	if _, atomic := r.HasExtension("posix-rename@openssh.com"); atomic {
		return r.PosixRename(from, to)
	}
	if existing != nil {
		return errors.New("the server cannot replace a file atomically")
	}
	return r.Rename(from, to)
}

// plainName reports whether a name from a listing names something inside its folder.
func plainName(name string) bool {
	return name != "." && name == path.Base(name) && name == filepath.Base(name) && filepath.IsLocal(name)
}
