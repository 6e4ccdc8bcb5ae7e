package gateway

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// checkInstanceKey checks an instance's host key by the host CAs if there are any, and otherwise by a pin.
func checkInstanceKey(cfg *config.Config, grant *grant, port int, pinned *pins.Pins) login.HostKeyCheck {
	if len(cfg.HostCAs) > 0 {
		return checkHostCertificate(cfg, grant.to)
	}
	naming := login.Pins{
		Prefix: grant.awsAccount + "_" + grant.region + "_",
		Config: grant.services.configs.Config,
	}
	return pinned.Check(naming.For(grant.to, port))
}

func checkHostCertificate(cfg *config.Config, instance target.Target) login.HostKeyCheck {
	// The Name tag is left out, because anyone who can tag may change it.
	names := []string{instance.ID, instance.PrivateDNS}
	return func(_ context.Context, client *ssh.ClientConfig) error {
		client.HostKeyAlgorithms = []string{
			ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
			ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
			// A plain key is asked for only so that it can be refused with a reason.
			ssh.KeyAlgoED25519,
		}
		client.HostKeyCallback = func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if err := cfg.CheckHost(key, names, time.Now()); err != nil {
				return errors.Join(pinfile.ErrMismatch, err)
			}
			return nil
		}
		return nil
	}
}

// unlessRevoked makes a check refuse a revoked host key, and end the login if the key is revoked later.
func unlessRevoked(configure login.HostKeyCheck, cfg currentConfig, claims *claims) login.HostKeyCheck {
	return func(ctx context.Context, client *ssh.ClientConfig) error {
		if err := configure(ctx, client); err != nil {
			return err
		}
		check := client.HostKeyCallback
		// The callback runs again at each new key exchange, but one claim is enough.
		var once sync.Once
		client.HostKeyCallback = func(host string, address net.Addr, key ssh.PublicKey) error {
			notRevoked := func(cfg *config.Config) bool { return !cfg.Revokes(key) }
			if !notRevoked(cfg()) {
				return errors.New("the instance's host key is revoked")
			}
			once.Do(func() { claims.hold(notRevoked) })
			return check(host, address, key)
		}
		return nil
	}
}
