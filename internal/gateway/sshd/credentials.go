package sshd

import (
	"time"

	"go.uber.org/zap"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/hostkeys"
)

// LoadCredentials reads the files that a configuration names for the gateway to prove itself with.
// If one is bad, it changes nothing.
func (s *Server) LoadCredentials(cfg *config.Config) error {
	if _, err := auth.ReadSecret(cfg.SSO); err != nil {
		return err
	}
	if _, err := cfg.Notify.Secret(); err != nil {
		return err
	}
	certificate, err := hostkeys.ReadCertificate(cfg.HostCertificate, s.HostKeys)
	if err != nil {
		return err
	}
	if certificate != nil && !certificate.IsValid(time.Now()) {
		s.Logger.Warn(hostkeys.NotValidNow, zap.String("file", cfg.HostCertificate))
	}
	s.hostCertificate.Store(certificate)
	return nil
}

// addHostKeys always offers the plain keys, which clients may have pinned.
func (s *Server) addHostKeys(cfg *ssh.ServerConfig) {
	for _, key := range s.HostKeys {
		cfg.AddHostKey(key)
	}
	if certificate := s.hostCertificate.Load(); certificate.IsValid(time.Now()) {
		cfg.AddHostKey(certificate.Signer)
	}
}
