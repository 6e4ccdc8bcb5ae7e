// Package keys makes SSH keys, reads them, and keeps an ephemeral one in a file for ssh. It imports no AWS SDK.
package keys

import (
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
)

// Type is a kind of ephemeral key.
type Type string

// The kinds of ephemeral key.
const (
	Ed25519 Type = "ed25519"
	RSA     Type = "rsa"
)

// Delivery is how a key gets to an instance.
type Delivery string

// The ways to deliver a key.
const (
	ByInstanceConnect Delivery = "instance-connect"
	ByRunCommand      Delivery = "run-command"
	Auto              Delivery = "auto" // as a tag says, else Run Command for Windows and mi- nodes only
	NoDelivery        Delivery = "none"
)

// MaxFileSize is the limit on a file with a key, a certificate or a secret.
const MaxFileSize = 64 << 10

// ReadPublic reads a public key file, or the public half of a private key
// file, for which it needs no passphrase.
func ReadPublic(path string) (ssh.PublicKey, error) {
	content, err := bounded.ReadText(path, MaxFileSize)
	if err != nil {
		return nil, err
	}
	if key, _, _, _, err := ssh.ParseAuthorizedKey(content); err == nil {
		return key, nil
	}
	if key, err := parseRFC4716(string(content)); err == nil {
		return key, nil
	}
	signer, err := ssh.ParsePrivateKey(content)
	if err == nil {
		return signer.PublicKey(), nil
	}
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok && locked.PublicKey != nil {
		return locked.PublicKey, nil
	}
	return nil, fmt.Errorf("%s holds no SSH key that can be read", path)
}
