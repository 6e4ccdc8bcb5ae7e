// Package signedtest has signed stores for tests.
package signedtest

import (
	"crypto/ed25519"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// Keys returns the same keys for the same seed.
func Keys(seed byte) signed.Keys {
	bytes := make([]byte, ed25519.SeedSize)
	bytes[0] = seed
	signer, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(bytes))
	return signed.Keys{Signer: signer, Trusted: func() []ssh.PublicKey { return []ssh.PublicKey{signer.PublicKey()} }}
}

// NewStore returns one replica's view of a store. All of them have the same host key.
func NewStore(shared store.Store, stateDir string) *signed.Store {
	return signed.NewStore(shared, Keys(0), stateDir)
}
