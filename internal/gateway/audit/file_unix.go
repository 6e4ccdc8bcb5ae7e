//go:build !windows

package audit

import (
	"os"
	"syscall"
)

// isDeleted reports whether an open file has lost its last name. One that was only renamed is being rotated.
func isDeleted(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular() && info.Sys().(*syscall.Stat_t).Nlink == 0
}
