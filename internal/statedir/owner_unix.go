//go:build unix

package statedir

import (
	"io/fs"
	"os"
	"syscall"
)

// BelongsToAnother reports whether another user owns a file, or a link by which it is named.
func BelongsToAnother(path string) bool {
	for _, stat := range []func(string) (fs.FileInfo, error){os.Lstat, os.Stat} {
		if info, err := stat(path); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			return true
		}
	}
	return false
}
