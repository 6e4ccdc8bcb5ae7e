package gateway

import (
	"errors"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
)

var (
	errCertificateExpired = errors.New("the certificate has expired, so nothing new may start on this connection")
	errSignInExpired      = errors.New("the sign-in has expired, so nothing new may start on this connection")
)

// expired returns an error once the client's proof of identity has run out. It is the one check
// made before anything new starts on an open connection. What is running goes on.
func (c *client) expired(cfg *config.Config) error {
	if signIn := c.identity.SignIn; signIn != nil && !time.Now().Before(cfg.SignInEnds(*signIn)) {
		return errSignInExpired
	}
	certificate := c.identity.Certificate()
	if certificate == nil || certificate.ValidBefore == ssh.CertTimeInfinity {
		return nil
	}
	if uint64(time.Now().Unix()) >= certificate.ValidBefore {
		return errCertificateExpired
	}
	return nil
}

// certifiedUser returns whose certificate a key is, if nothing is wrong with it but the time.
func certifiedUser(cfg *config.Config, key ssh.PublicKey) string {
	certificate, ok := key.(*ssh.Certificate)
	if !ok {
		return ""
	}
	identity, err := cfg.Identify(key, time.Unix(int64(certificate.ValidAfter), 0))
	if err != nil {
		return ""
	}
	return identity.User
}
