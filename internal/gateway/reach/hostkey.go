package reach

import (
	"context"
	"errors"
	"net"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/pins"
	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// HostKeyCheck checks an instance's host key by the host CAs if there are any, and otherwise by a pin.
func (g *Grant) HostKeyCheck(cfg *config.Config, port int, pinned *pins.Pins) login.HostKeyCheck {
	if len(cfg.HostCAs) > 0 {
		return checkHostCertificate(cfg, g.To)
	}
	naming := login.Pins{
		Prefix: g.AWSAccount + "_" + g.Region + "_",
		Config: g.services.Configs.Config,
	}
	return pinned.Check(naming.For(g.To, port))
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
