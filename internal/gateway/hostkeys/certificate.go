package hostkeys

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// A Certificate certifies one of the gateway's keys.
type Certificate struct {
	ssh.Signer
	certificate *ssh.Certificate
}

// ReadCertificate returns nil if the path is empty.
func ReadCertificate(path string, hostKeys []ssh.Signer) (*Certificate, error) {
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
	at := slices.IndexFunc(hostKeys, func(hostKey ssh.Signer) bool {
		return bytes.Equal(certificate.Key.Marshal(), hostKey.PublicKey().Marshal())
	})
	if at < 0 {
		const format = "%s certifies the key %s, but the gateway's is %s"
		certified := ssh.FingerprintSHA256(certificate.Key)
		return nil, fmt.Errorf(format, path, certified, ssh.FingerprintSHA256(hostKeys[0].PublicKey()))
	}
	signer, err := ssh.NewCertSigner(certificate, hostKeys[at])
	if err != nil {
		return nil, err
	}
	return &Certificate{signer, certificate}, nil
}

// IsValid decides whether to offer the certificate. Some clients would not fall back to a key that they know.
func (c *Certificate) IsValid(now time.Time) bool {
	seconds := uint64(now.Unix())
	return c != nil && seconds >= c.certificate.ValidAfter && seconds < c.certificate.ValidBefore
}

// NotValidNow is the warning for a certificate that is not offered.
const NotValidNow = "the host certificate is not valid now, so only the plain key is offered"

// Check finds what would fail Load or the host certificate, and makes no key.
func Check(cfg *config.Config) (warnings []string, err error) {
	hostKeys, err := Read(cfg)
	_, unreadable := errors.AsType[*fs.PathError](err)
	if unreadable && len(cfg.HostKey) == 0 && cfg.HostCertificate == "" {
		// The keys are yet to be made, or are the service's alone to read.
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	certificate, err := ReadCertificate(cfg.HostCertificate, hostKeys)
	if certificate != nil && !certificate.IsValid(time.Now()) {
		warnings = append(warnings, NotValidNow)
	}
	return warnings, err
}
