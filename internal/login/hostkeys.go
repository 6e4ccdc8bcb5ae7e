package login

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/login/pinfile"
)

var (
	// ErrNotPinned is wrapped by the error for a first key that nothing vouches for, and whose pin cannot be saved.
	ErrNotPinned = errors.New("the host key can be neither checked nor pinned")
	// ErrConsoleFailed is wrapped by the error for a first login at which the console could not be read.
	ErrConsoleFailed = errors.New("cannot check the host key against the instance's console")
)

// A HostKeyError is a host key that does not match, or that cannot be checked.
type HostKeyError struct {
	InstanceID string
	Err        error
}

func (e *HostKeyError) Error() string { return e.Err.Error() }

// Unwrap returns the cause.
func (e *HostKeyError) Unwrap() error { return e.Err }

// ForgottenFor is how long an instance's console is ignored after its pins were forgotten.
const ForgottenFor = 24 * time.Hour

// A PinStore keeps pins, and remembers whose were forgotten.
type PinStore interface {
	pinfile.Store
	// Forgotten reports whether an instance's pins were forgotten within [ForgottenFor]. Its keys have then changed,
	// but its console may still show those of its first boot. In doubt the answer is false, which is stricter.
	Forgotten(instanceID string) bool
}

// HostKeys checks the key of one SSH server.
type HostKeys struct {
	InstanceID string
	Pins       PinStore
	Host       string // its name among the pins
	// Attest finds the keys for a first use. It may be nil, and may find none.
	Attest func(context.Context) ([]ssh.PublicKey, error)
}

// Expected returns the pinned keys, or else the attested ones.
func (h HostKeys) Expected(ctx context.Context) ([]ssh.PublicKey, error) {
	pin, err := h.Pins.Get(h.Host)
	switch {
	case err == nil:
		return pin.Keys, nil
	case !errors.Is(err, fs.ErrNotExist):
		return nil, &HostKeyError{h.InstanceID, err}
	case h.Attest == nil, h.Pins.Forgotten(h.InstanceID):
		return nil, nil
	}
	attested, err := h.Attest(ctx)
	if err != nil {
		return nil, &HostKeyError{h.InstanceID, err}
	}
	return attested, nil
}

// Verify checks a key, given what Expected returned.
func (h HostKeys) Verify(key ssh.PublicKey, expected []ssh.PublicKey) error {
	if err := pinfile.Verify(h.Pins, h.Host, key, expected); err != nil {
		return &HostKeyError{h.InstanceID, err}
	}
	return nil
}

// Configure makes config ask for an expected type of key, and check what comes.
func (h HostKeys) Configure(ctx context.Context, config *ssh.ClientConfig) error {
	h.Pins = &cachedPin{PinStore: h.Pins}
	expected, err := h.Expected(ctx)
	if err != nil {
		return err
	}
	config.HostKeyAlgorithms = algorithmsFor(expected)
	config.HostKeyCallback = func(_ string, _ net.Addr, key ssh.PublicKey) error { return h.Verify(key, expected) }
	return nil
}

// cachedPin keeps the pin that one login has found, so that its later key exchanges need no store.
type cachedPin struct {
	PinStore
	found *pinfile.Pin
}

func (c *cachedPin) Get(host string) (pinfile.Pin, error) {
	if c.found != nil {
		return *c.found, nil
	}
	return c.keep(c.PinStore.Get(host))
}

func (c *cachedPin) Create(pin pinfile.Pin) (pinfile.Pin, error) {
	return c.keep(c.PinStore.Create(pin))
}

func (c *cachedPin) keep(pin pinfile.Pin, err error) (pinfile.Pin, error) {
	if err == nil {
		c.found = &pin
	}
	return pin, err
}

// algorithmsFor puts the expected types first, and otherwise follows OpenSSH's
// order, so that both pin the same key. The rest are there so that a host with only
// another type is reported as changed.
func algorithmsFor(expected []ssh.PublicKey) []string {
	var first, rest []string
	for _, algorithm := range []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
	} {
		if slices.ContainsFunc(expected, func(key ssh.PublicKey) bool {
			return key.Type() == algorithm || key.Type() == ssh.KeyAlgoRSA && strings.HasPrefix(algorithm, "rsa-")
		}) {
			first = append(first, algorithm)
		} else {
			rest = append(rest, algorithm)
		}
	}
	return append(first, rest...)
}
