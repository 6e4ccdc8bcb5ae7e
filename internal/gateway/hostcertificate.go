package gateway

import (
	"bytes"
	"fmt"
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// A hostCertificate is a CA's word for the gateway's own key.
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

// loadCredentials reads the files that a configuration names for the gateway to prove itself with.
// If one is bad, it changes nothing.
func (g *Gateway) loadCredentials(cfg *config.Config) error {
	if _, err := auth.ReadSecret(cfg.SSO); err != nil {
		return err
	}
	certificate, err := readHostCertificate(cfg.HostCertificate, g.hostKey)
	if err != nil {
		return err
	}
	if certificate != nil && !certificate.isValid(time.Now()) {
		g.logger.Warn("the host certificate is not valid now, so only the plain key is offered",
			zap.String("file", cfg.HostCertificate))
	}
	g.hostCertificate.Store(certificate)
	return nil
}

// addHostKeys always offers the plain key, which clients may have pinned.
func (g *Gateway) addHostKeys(cfg *ssh.ServerConfig) {
	cfg.AddHostKey(g.hostKey)
	if certificate := g.hostCertificate.Load(); certificate.isValid(time.Now()) {
		cfg.AddHostKey(certificate.signer)
	}
}
