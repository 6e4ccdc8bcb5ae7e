package main

import (
	"go.uber.org/zap"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/login/keys"
)

// A source is the configuration file, and the files that it names which are renewed apart from it.
// It belongs to one goroutine.
type source struct {
	file   configFile
	logger *zap.Logger

	settings  watcher
	renewable watcher
	current   *config.Config // the last that could be parsed
}

func newSource(file configFile, logger *zap.Logger) *source {
	s := &source{file: file, logger: logger, settings: watcher{read: file.read}}
	s.renewable.read = s.readRenewable
	return s
}

// readRenewable takes a file that cannot be read for an empty one, and leaves the error to a reload.
func (s *source) readRenewable() ([]byte, error) {
	content, _ := bounded.ReadFile(s.current.HostCertificate, keys.MaxFileSize)
	if s.current.SSO != nil {
		secret, _ := bounded.ReadFile(s.current.SSO.ClientSecretFile, keys.MaxFileSize)
		content = append(content, secret...)
	}
	if console := s.current.Console; console != nil {
		for _, path := range []string{console.TLSCertificate, console.TLSKey} {
			pem, _ := bounded.ReadFile(path, keys.MaxFileSize)
			content = append(content, pem...)
		}
	}
	return content, nil
}

// load reads the file as it is now.
func (s *source) load() (*config.Config, error) {
	if _, err := s.settings.load(); err != nil {
		return nil, err
	}
	return s.parse()
}

// changed reports whether parse has something new to give.
func (s *source) changed() bool {
	_, hasNewSettings := s.settings.changed()
	_, wasRenewed := s.renewable.changed()
	return hasNewSettings || wasRenewed
}

// parse takes the file as it was last loaded, or as it last settled.
func (s *source) parse() (*config.Config, error) {
	if err := s.settings.loaded.err; err != nil {
		return nil, err
	}
	cfg, err := config.ParseFile(string(s.file), s.settings.loaded.content)
	if err != nil {
		return nil, err
	}
	for _, warning := range cfg.Warnings() {
		s.logger.Warn(warning)
	}
	s.current = cfg
	_, _ = s.renewable.load()
	return cfg, nil
}
