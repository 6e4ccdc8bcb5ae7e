package sshkeys

import (
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// KeyType is a kind of key that EC2 Instance Connect accepts.
type KeyType = keys.Type

const (
	// Ed25519 is the usual choice.
	Ed25519 = keys.Ed25519
	// RSA makes 2048-bit keys, for hosts in FIPS mode.
	RSA = keys.RSA
)

// NewSigner makes a key that exists only in memory.
func NewSigner(keyType KeyType) (ssh.Signer, error) { return keys.NewSigner(keyType) }
