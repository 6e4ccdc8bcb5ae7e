package config

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ssm-proxy/ssm-proxy/internal/hint"
)

// CheckRelative refuses a relative path that may have been meant from the file's folder, where it is read from the
// current one. A gateway would otherwise start with new host keys and no pins, and `verify` would check the wrong
// records. In another folder than the file's, the path must exist there, and not also beside the file.
func (f File) CheckRelative(key, path string) error {
	folder := filepath.Dir(f.Path)
	if filepath.IsAbs(path) || isSameFile(".", folder) {
		return nil
	}
	beside := filepath.Join(folder, path)
	if exists(path) && (!exists(beside) || isSameFile(path, beside)) {
		return nil
	}
	return &hint.Error{
		Problem: fmt.Sprintf("%s is relative, and could mean %s in the current folder or %s", key, path, beside),
		Hint:    fmt.Sprintf("Run this in the folder that is meant, or write the whole path in %s.", f.Path),
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func isSameFile(one, other string) bool {
	a, errA := os.Stat(one)
	b, errB := os.Stat(other)
	return errA == nil && errB == nil && os.SameFile(a, b)
}
