package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/metadata"
	"github.com/ssm-proxy/ssm-proxy/internal/client/transfer/plan"
)

// fileSystem is this machine's files, or the instance's through one session.
type fileSystem interface {
	plan.FS
	// open and mkdir apply the umask to perm. Some servers ignore perm.
	open(name string, flag int, perm fs.FileMode) (file, error)
	mkdir(name string, perm fs.FileMode) error
	symlink(target, name string) error
	chmod(name string, mode fs.FileMode) error
	chown(name string, uid, gid uint32) error
	chtimes(name string, accessed, modified time.Time) error
	remove(name string) error
	// rename replaces what is there in one step, or fails.
	rename(from, to string) error

	// sameMetadata reports whether two files are known to have the same ACL, extended attributes,
	// flags and number of links.
	sameMetadata(ctx context.Context, a, b string) (bool, error)
	// digest returns the SHA-256 of a file's first bytes, or fails with errNoCommands.
	digest(ctx context.Context, name string, size int64) (string, error)
	// run runs a POSIX shell script with arguments, or fails with errNoCommands.
	run(ctx context.Context, script string, arguments ...string) (output string, err error)
	// isWindows says that modes and owners are made up.
	isWindows() bool
}

var errNoCommands = errors.New("commands cannot be run there")

// file is a local or remote file that is open.
type file interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	Chmod(fs.FileMode) error
	Truncate(size int64) error
	Sync() error
}

// describe is for what a Stat returns, on either side.
func describe(info fs.FileInfo, err error) (plan.Info, error) {
	if err != nil {
		return plan.Info{}, err
	}
	described := plan.Info{Size: info.Size(), Mode: info.Mode(), Modified: info.ModTime().UnixNano()}
	addRemoteDetails(&described, info)
	metadata.AddDetails(&described, info)
	return described, nil
}
