package main

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/ssm-proxy/ssm-proxy/internal/gateway"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/config"
	"github.com/ssm-proxy/ssm-proxy/internal/gateway/store"
)

// The systemd unit restarts the gateway after any failure but exitFailure. A crash exits with 2.
const (
	exitFailure   = 1
	exitTemporary = 75 // EX_TEMPFAIL in sysexits.h
)

// temporaryError is a failure to start that may pass by itself, such as a port that is still in use.
type temporaryError struct{ error }

func (e temporaryError) Unwrap() error { return e.error }

// classifyStartError marks an error as temporary unless someone has to correct the configuration.
func classifyStartError(cfg *config.Config, err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, store.ErrUnusable) {
		return err
	}
	if _, invalid := gateway.Check(cfg); invalid != nil {
		return err
	}
	return temporaryError{err}
}

func exitCode(err error) int {
	if errors.As(err, new(temporaryError)) {
		return exitTemporary
	}
	return exitFailure
}
