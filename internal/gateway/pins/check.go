package pins

import (
	"context"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/login"
	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
)

// Check checks one login's host key as hostKeys would, but by the pins in the store.
func (p *Pins) Check(hostKeys login.HostKeys) login.HostKeyCheck {
	return func(ctx context.Context, config *ssh.ClientConfig) error {
		inStore := hostKeys
		inStore.Pins = loginPins{ctx, p}
		return inStore.Configure(ctx, config)
	}
}

// loginPins is the [login.PinStore] of one login.
type loginPins struct {
	ctx  context.Context
	pins *Pins
}

func (l loginPins) Get(host string) (pinfile.Pin, error) { return marked(l.pins.get(l.ctx, host)) }

func (l loginPins) Create(pin pinfile.Pin) (pinfile.Pin, error) {
	return marked(l.pins.create(l.ctx, pin))
}

func (l loginPins) Forgotten(instanceID string) bool {
	at, _ := l.pins.ForgottenAt(l.ctx, instanceID)
	return time.Since(at) < login.ForgottenFor
}

// A StoreError is a failure to read or write a pin. Its text may name the bucket or a folder, and so is not for users.
type StoreError struct{ error }

func (e StoreError) Unwrap() error { return e.error }

func marked(pin pinfile.Pin, err error) (pinfile.Pin, error) {
	if err != nil {
		err = StoreError{err}
	}
	return pin, err
}
