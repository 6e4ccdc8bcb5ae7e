//go:build unix

package statedir

import (
	"io/fs"
	"os"
	"syscall"
)

func isPrivate(info fs.FileInfo) bool {
	owner := info.Sys().(*syscall.Stat_t).Uid
	return int(owner) == os.Getuid() && info.Mode().Perm() == 0o700
}
