//go:build !windows

package store

import (
	"os"
	"syscall"
)

// handOver gives what root writes to the folder's owner. Otherwise a command that an operator
// runs under sudo would leave records that the service cannot read.
func (f Folder) handOver(name string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := os.Stat(string(f))
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if owner.Uid == 0 {
		return nil
	}
	return os.Lchown(name, int(owner.Uid), int(owner.Gid))
}
