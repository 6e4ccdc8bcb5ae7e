package keys

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"fmt"
	"os"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// ownComment, inside a private key, marks it as ours to move and delete.
const ownComment = "ssm-proxy ephemeral key v1"

// NewSigner makes a key that exists only in memory.
func NewSigner(keyType Type) (ssh.Signer, error) {
	key, err := generate(keyType)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromSigner(key)
}

func generate(keyType Type) (crypto.Signer, error) {
	switch keyType {
	case Ed25519:
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	case RSA:
		// Instance Connect takes only 2048 and 4096 bits, and 4096 takes seconds.
		return rsa.GenerateKey(rand.Reader, 2048)
	}
	return nil, fmt.Errorf("unknown key type %q", keyType)
}

// writeNewKey writes no .pub file, which ssh would believe over the key itself.
// The caller holds the key's mutex.
func writeNewKey(path string, keyType Type) error {
	key, err := generate(keyType)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(key, ownComment)
	if err != nil {
		return err
	}
	return statedir.WriteFile(path, pem.EncodeToMemory(block), statedir.WriteOptions{Durable: true})
}

func madeByUs(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	content, err := bounded.ReadFile(path, MaxFileSize)
	if err != nil {
		return false
	}
	block, _ := pem.Decode(content)
	return block != nil && bytes.Contains(block.Bytes, []byte(ownComment))
}
