// Package openssh knows how the OpenSSH client finds its files and reads its options.
package openssh

import (
	"errors"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
)

// ExpandHome expands a leading ~/ as ssh does: from the password database, not from $HOME.
func ExpandHome(path string) (string, error) {
	rest, ok := strings.CutPrefix(filepath.ToSlash(path), "~/")
	if !ok {
		return path, nil
	}
	if current, err := user.Current(); err == nil && current.HomeDir != "" {
		return filepath.Join(current.HomeDir, rest), nil
	}
	// Without cgo, users from LDAP and the like cannot be looked up.
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, rest), nil
	}
	return "", errors.New("there is no home folder")
}

// Exists reports whether there is a file at a path that may start with ~/.
func Exists(path string) bool {
	expanded, err := ExpandHome(path)
	if err == nil {
		_, err = os.Stat(expanded)
	}
	return err == nil
}

// Program returns this program's absolute path. It prefers the path by which it was
// started, since a package manager's link outlasts the versioned file behind it.
func Program() (string, error) {
	actual, err := os.Executable()
	if err != nil {
		return "", err
	}
	started, _ := exec.LookPath(os.Args[0])
	started, _ = filepath.Abs(started)
	startedInfo, _ := os.Stat(started)
	if actualInfo, _ := os.Stat(actual); os.SameFile(startedInfo, actualInfo) {
		return started, nil
	}
	return actual, nil
}
