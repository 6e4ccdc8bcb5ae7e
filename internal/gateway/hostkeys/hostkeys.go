// Package hostkeys reads and makes the gateway's own keys, with which it proves itself and signs its records.
package hostkeys

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/signed"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// rsaBits is ssh-keygen's default.
const rsaBits = 3072

// defaults are the keys in the state folder. The first is made last, since it marks a gateway as one that exists.
var defaults = []struct {
	name     string
	generate func() (crypto.Signer, error)
}{
	{"host_key", func() (crypto.Signer, error) {
		_, key, err := ed25519.GenerateKey(nil)
		return key, err
	}},
	{"host_key_ecdsa", func() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }},
	{"host_key_rsa", func() (crypto.Signer, error) { return rsa.GenerateKey(rand.Reader, rsaBits) }},
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// paths returns the files that the configuration names, or else those that the state folder has.
func paths(cfg *config.Config) []string {
	if len(cfg.HostKey) > 0 {
		return cfg.HostKey
	}
	var found []string
	for i, key := range defaults {
		if path := filepath.Join(cfg.StateDir, key.name); i == 0 || exists(path) || exists(path+".pub") {
			found = append(found, path)
		}
	}
	return found
}

// Load makes keys of three types at a gateway's first start, unless the configuration names its own. A gateway that
// has a key gains none, since a client that prefers another type would see a mismatch.
func Load(cfg *config.Config) ([]ssh.Signer, error) {
	if len(cfg.HostKey) == 0 && !exists(paths(cfg)[0]) {
		for _, key := range slices.Backward(defaults) {
			if err := create(filepath.Join(cfg.StateDir, key.name), key.generate); err != nil {
				return nil, fmt.Errorf("cannot make a host key: %w", err)
			}
		}
	}
	return Read(cfg)
}

// Read is Load that makes no key.
func Read(cfg *config.Config) ([]ssh.Signer, error) {
	var signers []ssh.Signer
	for _, path := range paths(cfg) {
		signer, err := read(path)
		if err != nil {
			return nil, err
		}
		kind := signer.PublicKey().Type()
		if slices.ContainsFunc(signers, func(other ssh.Signer) bool { return other.PublicKey().Type() == kind }) {
			return nil, fmt.Errorf("%s is a second host key of the type %s, and SSH can offer only one", path, kind)
		}
		signers = append(signers, signer)
	}
	return signers, nil
}

// read rules SHA-1 out for the key.
func read(path string) (ssh.Signer, error) {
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

// create never replaces a key, so that two replicas that start together in one folder end up with the same ones.
func create(path string, generate func() (crypto.Signer, error)) error {
	key, err := generate()
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(key, "ssm-gatewayd")
	if err != nil {
		return err
	}
	err = statedir.WriteFile(path, pem.EncodeToMemory(block), statedir.WriteOptions{Durable: true, Exclusive: true})
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	signer, err := read(path)
	if err != nil {
		return err
	}
	return statedir.WriteFile(path+".pub", ssh.MarshalAuthorizedKey(signer.PublicKey()), statedir.WriteOptions{})
}

// Signing returns the keys for records. Of several host keys Ed25519 signs, as the quickest, and otherwise the first.
func Signing(signers []ssh.Signer, current func() *config.Config) signed.Keys {
	var own []ssh.PublicKey
	for _, signer := range signers {
		own = append(own, signer.PublicKey())
	}
	signing := Checking(own, current)
	isEd25519 := func(key ssh.PublicKey) bool { return key.Type() == ssh.KeyAlgoED25519 }
	signing.Signer = signers[max(0, slices.IndexFunc(own, isEd25519))]
	return signing
}

// Checking returns keys that believe some host keys and previous_host_keys, unless those are revoked.
func Checking(own []ssh.PublicKey, current func() *config.Config) signed.Keys {
	return signed.Keys{Trusted: func() []ssh.PublicKey {
		cfg, trusted := current(), slices.Clone(own)
		for _, previous := range cfg.PreviousHostKeys {
			if !cfg.Revokes(previous.PublicKey) {
				trusted = append(trusted, previous.PublicKey)
			}
		}
		return trusted
	}}
}

// Public returns those of the host keys that can be read here, from the private key or else from its .pub.
func Public(cfg *config.Config) (found []ssh.PublicKey) {
	for _, path := range paths(cfg) {
		if signer, err := read(path); err == nil {
			found = append(found, signer.PublicKey())
		} else if public, err := ReadPublic(path + ".pub"); err == nil {
			found = append(found, public...)
		}
	}
	return found
}

// ReadPublic reads the keys in a .pub file, or in what ssh-keyscan prints.
func ReadPublic(path string) (found []ssh.PublicKey, _ error) {
	content, err := bounded.ReadText(path, keys.MaxFileSize)
	for err == nil {
		var key ssh.PublicKey
		if key, _, _, content, _ = ssh.ParseAuthorizedKey(content); key == nil {
			break
		}
		found = append(found, key)
	}
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("%s has no public key, such as \"ssh-ed25519 AAAA…\"", path)
	}
	return found, err
}
