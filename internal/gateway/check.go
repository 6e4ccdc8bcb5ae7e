package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/aws/awsapi"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/auth"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/policy"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
	"github.com/ssm-proxy/ssm-proxy/internal/resolve"
	"github.com/ssm-proxy/ssm-proxy/internal/target"
)

// Check finds what would stop Start, without calling AWS or leaving anything behind. What depends on
// who runs it and where is only a warning, since a file is often checked away from its gateway.
func Check(cfg *config.Config) (warnings []string, err error) {
	if err := cmp.Or(checkPaths(cfg), newCloud(cfg, zap.NewNop()).check(cfg)); err != nil {
		return nil, err
	}
	if _, err := auth.ReadSecret(cfg.SSO); err != nil {
		return nil, err
	}
	warnings, err = checkHostKey(cfg)
	if err != nil {
		return nil, err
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
	return warnings, nil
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
	probe, err := os.CreateTemp(existing, ".ssm-gatewayd-check-")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w", existing, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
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

func checkHostKey(cfg *config.Config) (warnings []string, err error) {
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

// A Finding is what AWS says of one part of a configuration.
type Finding struct {
	Subject string
	Result  string
	Failed  bool
}

// CheckAWS lists the instances of every account and region, which takes each role, and counts each
// rule's. It also tries a store in S3.
func CheckAWS(ctx context.Context, cfg *config.Config) []Finding {
	findings := newCloud(cfg, zap.NewNop()).survey(ctx, cfg)
	if !cfg.Store.InS3() {
		return findings
	}
	objects, err := OpenStore(cfg)
	if bucket, ok := objects.(*store.S3); ok {
		err = bucket.Check(ctx)
	}
	if err != nil {
		return append(findings, Finding{Subject: "store", Result: err.Error(), Failed: true})
	}
	return append(findings, Finding{Subject: "store", Result: "works"})
}

func (c *cloud) survey(ctx context.Context, cfg *config.Config) []Finding {
	scopes := cfg.AllScopes()
	survey := resolve.SurveyScopes(ctx, scopes, c.list)
	failures := map[target.Scope]error{}
	for _, failure := range survey.Failures {
		failures[failure.Scope] = failure.Err
	}

	var findings []Finding
	for _, scope := range scopes {
		place := lookup{cloud: c, config: cfg}.describe(scope)
		finding := Finding{Subject: cmp.Or(scope.Role, "the gateway's own role") + " in " + place, Result: "works"}
		if err := failures[scope]; err != nil {
			finding.Result = awsapi.Explain(err).Problem
			finding.Failed = true
		}
		findings = append(findings, finding)
	}
	for _, rule := range cfg.AllRules() {
		result := countMatches(lookup{rules: policy.Rules{rule}}.covered(survey))
		if slices.ContainsFunc(rule.Scopes(), func(scope target.Scope) bool { return failures[scope] != nil }) {
			result += ", and perhaps more where the listing failed"
		}
		findings = append(findings, Finding{Subject: "rule " + rule.Name, Result: result})
	}
	return findings
}

func countMatches(matches []match) string {
	online := 0
	for _, found := range matches {
		if found.instance.Agent == "online" && !found.instance.IsStopped() {
			online++
		}
	}
	switch len(matches) {
	case 0:
		return "matches 0 instances"
	case 1:
		return fmt.Sprintf("matches 1 instance, %d online", online)
	}
	return fmt.Sprintf("matches %d instances, %d online", len(matches), online)
}
