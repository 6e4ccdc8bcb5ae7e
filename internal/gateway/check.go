package gateway

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/hostkeys"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/reach"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/web"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// Check finds what would stop Start, without calling AWS or leaving anything behind. What depends on
// who runs it and where is only a warning, since a file is often checked away from its gateway.
func Check(cfg *config.Config) (warnings []string, err error) {
	if err := cmp.Or(checkPaths(cfg), reach.NewCloud(cfg, zap.NewNop()).Check(cfg)); err != nil {
		return nil, err
	}
	if _, err := auth.ReadSecret(cfg.SSO); err != nil {
		return nil, err
	}
	if _, err := cfg.Notify.Secret(); err != nil {
		return nil, err
	}
	certificate, err := web.ReadCertificate(cfg.Console)
	if err != nil {
		return nil, err
	}
	if warnings, err = hostkeys.Check(cfg); err != nil {
		return nil, err
	}
	if certificate != nil {
		warnings = append(warnings, doubtsAbout(certificate.Leaf, cfg.Console.URL)...)
	}
	warn := func(key string, err error) {
		if err != nil {
			warnings = append(warnings, fmt.Sprintf("serve would fail here, for this user, on %s: %v", key, err))
		}
	}
	warn("state_dir", checkWritable(cfg.StateDir))
	if cfg.AuditLog != "-" {
		warn("audit_log", checkWritable(cfg.AuditLog))
	}
	warn("listen", checkListen(cfg.Listen))
	if cfg.AdminListen != "" {
		warn("admin_listen", checkListen(cfg.AdminListen))
	}
	if cfg.Console != nil {
		warn("console.listen", checkListen(cfg.Console.Listen))
	}
	return warnings, nil
}

// doubtsAbout says why browsers would refuse the console's certificate, unless a proxy stands between.
func doubtsAbout(certificate *x509.Certificate, origin string) (warnings []string) {
	address, _ := url.Parse(origin)
	if err := certificate.VerifyHostname(address.Hostname()); err != nil {
		warnings = append(warnings, "tls_certificate is not for the console's url: "+err.Error())
	}
	if time.Now().After(certificate.NotAfter) {
		warnings = append(warnings, "tls_certificate has expired")
	}
	return warnings
}

func checkPaths(cfg *config.Config) error {
	if err := checkFolder("state_dir", cfg.StateDir); err != nil || cfg.AuditLog == "-" {
		return err
	}
	info, err := os.Stat(cfg.AuditLog)
	if err == nil && info.IsDir() || filepath.Clean(cfg.AuditLog) == filepath.Clean(cfg.StateDir) {
		return fmt.Errorf("audit_log needs a file, but %s is a folder", cfg.AuditLog)
	}
	return checkFolder("audit_log", filepath.Dir(cfg.AuditLog))
}

func checkFolder(key, path string) error {
	if existing, info := nearestExisting(path); info != nil && !info.IsDir() {
		return fmt.Errorf("%s needs %s to be a folder", key, existing)
	}
	return nil
}

// nearestExisting returns a path, or else the nearest folder above it that can be seen.
func nearestExisting(path string) (string, fs.FileInfo) {
	for {
		info, err := os.Stat(path)
		if err == nil || filepath.Dir(path) == path {
			return path, info
		}
		path = filepath.Dir(path)
	}
}

func checkWritable(path string) error {
	existing, info := nearestExisting(path)
	switch {
	case info != nil && info.Mode().IsRegular():
		file, err := os.OpenFile(existing, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		return file.Close()
	case info != nil && !info.IsDir():
		// Opening a pipe would wait for its reader.
		return nil
	}
	if err := statedir.Probe(existing); err != nil {
		return fmt.Errorf("cannot write in %s: %w", existing, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}

// checkListen tries only the host, because a running gateway has the port.
func checkListen(address string) error {
	host, _, _ := net.SplitHostPort(address)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return nil
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return err
	}
	return listener.Close()
}

// CheckAWS lists the instances of every account and region, which takes each role, and counts each
// rule's. It also tries a store in S3.
func CheckAWS(ctx context.Context, cfg *config.Config) []reach.Finding {
	findings := reach.NewCloud(cfg, zap.NewNop()).Survey(ctx, cfg)
	if !cfg.Store.InS3() {
		return findings
	}
	objects, err := OpenStore(cfg)
	if bucket, ok := objects.(*store.S3); ok {
		err = bucket.Check(ctx)
	}
	if err != nil {
		return append(findings, reach.Finding{Subject: "store", Result: err.Error(), Failed: true})
	}
	return append(findings, reach.Finding{Subject: "store", Result: "works"})
}
