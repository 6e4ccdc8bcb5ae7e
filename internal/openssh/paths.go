// Package openssh knows how the OpenSSH client finds its files and reads its options.
package openssh

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

// DefaultIdentity is where the ephemeral key of a type lives, as ssh_config spells it.
func DefaultIdentity(keyType sshkeys.KeyType) string {
	if keyType == sshkeys.RSA {
		return "~/.ssh/ssm-proxy/id-rsa"
	}
	return "~/.ssh/ssm-proxy/id"
}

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
