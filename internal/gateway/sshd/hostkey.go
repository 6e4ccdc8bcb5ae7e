package sshd

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// LoadHostKey makes a key at first start, unless the configuration names one.
func LoadHostKey(cfg *config.Config) (ssh.Signer, error) {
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

// A hostCertificate certifies the gateway's own key.
type hostCertificate struct {
	certificate *ssh.Certificate
	signer      ssh.Signer
}

// readHostCertificate returns nil if the configuration names none.
func readHostCertificate(path string, hostKey ssh.Signer) (*hostCertificate, error) {
	if path == "" {
		return nil, nil
	}
	content, err := bounded.ReadFile(path, keys.MaxFileSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read host_certificate: %w", err)
	}
	key, _, _, _, _ := ssh.ParseAuthorizedKey(content)
	certificate, ok := key.(*ssh.Certificate)
	if !ok || certificate.CertType != ssh.HostCert {
		return nil, fmt.Errorf("%s is not a host certificate, such as ssh-keygen -h -s makes", path)
	}
	if !bytes.Equal(certificate.Key.Marshal(), hostKey.PublicKey().Marshal()) {
		const format = "%s certifies the key %s, but the gateway's is %s"
		certified := ssh.FingerprintSHA256(certificate.Key)
		return nil, fmt.Errorf(format, path, certified, ssh.FingerprintSHA256(hostKey.PublicKey()))
	}
	signer, err := ssh.NewCertSigner(certificate, hostKey)
	if err != nil {
		return nil, err
	}
	return &hostCertificate{certificate: certificate, signer: signer}, nil
}

// isValid decides whether to offer the certificate. Some clients would not fall back to a key that they know.
func (h *hostCertificate) isValid(now time.Time) bool {
	seconds := uint64(now.Unix())
	return h != nil && seconds >= h.certificate.ValidAfter && seconds < h.certificate.ValidBefore
}

// LoadCredentials reads the files that a configuration names for the gateway to prove itself with.
// If one is bad, it changes nothing.
func (s *Server) LoadCredentials(cfg *config.Config) error {
	if _, err := auth.ReadSecret(cfg.SSO); err != nil {
		return err
	}
	certificate, err := readHostCertificate(cfg.HostCertificate, s.HostKey)
	if err != nil {
		return err
	}
	if certificate != nil && !certificate.isValid(time.Now()) {
		s.Logger.Warn("the host certificate is not valid now, so only the plain key is offered",
			zap.String("file", cfg.HostCertificate))
	}
	s.hostCertificate.Store(certificate)
	return nil
}

// addHostKeys always offers the plain key, which clients may have pinned.
func (s *Server) addHostKeys(cfg *ssh.ServerConfig) {
	cfg.AddHostKey(s.HostKey)
	if certificate := s.hostCertificate.Load(); certificate.isValid(time.Now()) {
		cfg.AddHostKey(certificate.signer)
	}
}

// CheckHostKey finds what would fail LoadHostKey or the host certificate, and makes no key.
func CheckHostKey(cfg *config.Config) (warnings []string, err error) {
	hostKey, err := ReadHostKey(cmp.Or(cfg.HostKey, filepath.Join(cfg.StateDir, "host_key")))
	_, unreadable := errors.AsType[*fs.PathError](err)
	if unreadable && cfg.HostKey == "" && cfg.HostCertificate == "" {
		// The key is yet to be made, or is the service's alone to read.
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	certificate, err := readHostCertificate(cfg.HostCertificate, hostKey)
	if certificate != nil && !certificate.isValid(time.Now()) {
		warnings = append(warnings, "the host certificate is not valid now, so only the plain key is offered")
	}
	return warnings, err
}
