package plan

import (
	"context"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// FS is one side of a copy, as far as planning needs it. Its paths have slashes. It must
// resolve ".." as the kernel does, after any link that comes before.
type FS interface {
	Stat(name string) (Info, error)
	Lstat(name string) (Info, error)
	// List describes a folder's entries without following links.
	List(name string) ([]Entry, error)
	ReadLink(name string) (string, error)
	// RealPath returns the absolute path, free of links, of something that exists.
	RealPath(name string) (string, error)
}

// Info describes a file. It is small, since a plan may hold a great many.
type Info struct {
	Size     int64
	Mode     fs.FileMode
	UID, GID uint32
	// The times are in nanoseconds since 1970. Changed is the inode's, and 0 where it is not known.
	Modified, Accessed, Changed int64
}

// ModTime returns Modified as a time.
func (i Info) ModTime() time.Time { return time.Unix(0, i.Modified) }

// IsLink reports whether the file is a symbolic link.
func (i Info) IsLink() bool { return i.Mode.Type() == fs.ModeSymlink }

// An Entry is a name in a folder.
type Entry struct {
	Name string
	Info
}

// join leaves ".." alone, which path.Join would cancel against a name that may be a link.
func join(folder, name string) string {
	if folder == "" {
		return name
	}
	return strings.TrimSuffix(folder, "/") + "/" + name
}

// split is the reverse of join.
func split(path string) (folder, name string) {
	path = strings.TrimRight(path, "/")
	slash := strings.LastIndex(path, "/")
	if slash < 0 {
		return ".", path
	}
	return path[:slash+1], path[slash+1:]
}

// These hide the round trips. Each listing holds one of the server's descriptors.
const (
	listingsAtOnce = 64
	lookupsAtOnce  = 256
)

// inParallel calls work for each item, until ctx ends.
func inParallel[T any](ctx context.Context, items []T, width int, work func(int, T)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(width, len(items)) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < len(items) && ctx.Err() == nil; i = int(next.Add(1) - 1) {
				work(i, items[i])
			}
		})
	}
	workers.Wait()
}
