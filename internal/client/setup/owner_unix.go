//go:build unix

package setup

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// copyOwner gives path the owner and group of model. Only root can, and only root needs to.
func copyOwner(model, path string) error {
	info, err := os.Stat(model)
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	err = os.Lchown(path, int(owner.Uid), int(owner.Gid))
	if os.Geteuid() != 0 {
		return nil
	}
	return err
}

// keepAccess gives a draft the mode and owner of the file that it will replace.
func (*Setup) keepAccess(path string, info fs.FileInfo, draft *os.File) error {
	return errors.Join(copyOwner(path, draft.Name()), draft.Chmod(info.Mode().Perm()))
}
