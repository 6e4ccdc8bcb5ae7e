//go:build !windows

package gateway

import (
	"io/fs"
	"os/user"
	"strconv"
	"syscall"
)

// ownerOf returns the name of a file's owner, or else their number.
func ownerOf(info fs.FileInfo) string {
	id := strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Uid))
	if owner, err := user.LookupId(id); err == nil {
		return owner.Username
	}
	return "uid " + id
}
