package gateway

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// loadHostKey makes a key at first start, unless the configuration names one.
func loadHostKey(cfg *config.Config) (ssh.Signer, error) {
	if cfg.HostKey != "" {
		return ReadHostKey(cfg.HostKey)
	}
	path := filepath.Join(cfg.StateDir, "host_key")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createHostKey(path); err != nil {
			return nil, fmt.Errorf("cannot make a host key: %w", err)
		}
	}
	return ReadHostKey(path)
}

// ReadHostKey reads a private key, and rules SHA-1 out for it.
func ReadHostKey(path string) (ssh.Signer, error) {
	content, err := bounded.ReadFile(path, keys.MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the host key: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(content)
	if err != nil {
		return nil, fmt.Errorf("%s is not a private key without a passphrase: %w", path, err)
	}
	if rsa, ok := signer.(ssh.AlgorithmSigner); ok && signer.PublicKey().Type() == ssh.KeyAlgoRSA {
		return ssh.NewSignerWithAlgorithms(rsa, []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256})
	}
	return signer, nil
}

// createHostKey never replaces a key, so that two replicas that start together in one
// folder end up with the same key.
func createHostKey(path string) error {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(key, "ssm-gatewayd")
	if err != nil {
		return err
	}
	err = statedir.WriteFile(path, pem.EncodeToMemory(block), statedir.WriteOptions{Durable: true, Exclusive: true})
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
