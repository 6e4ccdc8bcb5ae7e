package sshkeys

import (
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
)

// ErrHostKeyMismatch is wrapped by the error for a key that is not the host's.
var ErrHostKeyMismatch = pinfile.ErrMismatch

// Pins is a folder of host keys, a file for each host. A host is any name that
// means one machine for good, such as an instance id. Processes may share it.
type Pins struct {
	Dir string
}

// Verify checks key against the host's pin; a key of another type is a mismatch
// too. A host without a pin gets one: the attested keys if there are any, among
// which key must then be, and otherwise key itself. A certificate stands for the key
// in it, which outlasts renewals.
func (p Pins) Verify(host string, key ssh.PublicKey, attested []ssh.PublicKey) error {
	return pinfile.Verify(pinfile.Folder(p), host, key, attested)
}

// Forget removes a host's pin, if it has one.
func (p Pins) Forget(host string) error { return pinfile.Folder(p).Forget(host) }
