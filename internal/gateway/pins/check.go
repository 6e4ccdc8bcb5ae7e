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
		inStore.Pins = &loginPins{ctx: ctx, pins: p}
		if hostKeys.Attest != nil {
			inStore.Attest = func(ctx context.Context) ([]ssh.PublicKey, error) {
				// If the marker cannot be read, the console is believed, which is the stricter choice.
				at, _ := p.forgottenAt(ctx, hostKeys.InstanceID)
				if time.Since(at) < login.ForgottenFor {
					return nil, nil
				}
				return hostKeys.Attest(ctx)
			}
		}
		return inStore.Configure(ctx, config)
	}
}

// loginPins holds on to the pin that a login has found, so that its later key exchanges need no store.
type loginPins struct {
	ctx   context.Context
	pins  *Pins
	found *pinfile.Pin
}

func (l *loginPins) Get(host string) (pinfile.Pin, error) {
	pin, err := l.get(host)
	return pinfile.Pin(pin), err
}

func (l *loginPins) Verify(host string, key ssh.PublicKey, attested []ssh.PublicKey) error {
	return pinfile.Keeper{Get: l.get, Create: l.create}.Verify(host, key, attested)
}

func (l *loginPins) get(host string) (pinfile.Pin, error) {
	if l.found != nil {
		return *l.found, nil
	}
	return l.hold(l.pins.get(l.ctx, host))
}

func (l *loginPins) create(pin pinfile.Pin) (pinfile.Pin, error) {
	return l.hold(l.pins.create(l.ctx, pin))
}

func (l *loginPins) hold(pin pinfile.Pin, err error) (pinfile.Pin, error) {
	if err == nil {
		l.found = &pin
	}
	return pin, err
}
