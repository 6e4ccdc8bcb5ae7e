// Package pinfile has the format of a host's pin and the rules for checking a key against it,
// wherever the pin is kept.
package pinfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// ErrMismatch is wrapped by the error for a key that is not the host's.
var ErrMismatch = errors.New("the host key does not match")

// A Pin is the keys of one host.
type Pin struct {
	Host     string
	Keys     []ssh.PublicKey
	Attested bool
	Made     time.Time
}

const (
	version = 1
	suffix  = ".json"
)

type file struct {
	Version  int       `json:"version"`
	Keys     []string  `json:"keys"`
	Attested bool      `json:"attested"`
	Made     time.Time `json:"made"`
}

// Name returns the name of a host's file.
func Name(host string) string { return url.QueryEscape(host) + suffix }

// Host is the opposite of Name.
func Host(name string) (host string, isPin bool) {
	escaped, isPin := strings.CutSuffix(name, suffix)
	host, err := url.QueryUnescape(escaped)
	return host, isPin && err == nil
}

// Decode reads a file. A pin that cannot be read must never count as no pin.
func Decode(host string, content []byte) (_ Pin, ok bool) {
	var stored file
	if json.Unmarshal(content, &stored) != nil || stored.Version != version || len(stored.Keys) == 0 {
		return Pin{}, false
	}
	pin := Pin{Host: host, Attested: stored.Attested, Made: stored.Made}
	for _, line := range stored.Keys {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil {
			return Pin{}, false
		}
		pin.Keys = append(pin.Keys, plain(key))
	}
	return pin, true
}

// Encode returns the content of the pin's file.
func (p Pin) Encode() ([]byte, error) {
	stored := file{Version: version, Attested: p.Attested, Made: p.Made}
	for _, key := range p.Keys {
		stored.Keys = append(stored.Keys, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))))
	}
	content, err := json.MarshalIndent(stored, "", "  ")
	return append(content, '\n'), err
}

// Holds reports whether key is one of the pin's, or a certificate for one.
func (p Pin) Holds(key ssh.PublicKey) bool {
	key = plain(key)
	return slices.ContainsFunc(p.Keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), key.Marshal()) })
}

// A Store keeps pins.
type Store interface {
	// Get's error wraps [fs.ErrNotExist] only if there is certainly no pin.
	Get(host string) (Pin, error)
	// Create stores a pin unless the host has one, and returns the pin that the host then has.
	Create(Pin) (Pin, error)
}

// Verify checks key against the host's pin. A host without a pin gets one: the attested keys if
// there are any, among which key must then be, and otherwise key itself.
func Verify(store Store, host string, key ssh.PublicKey, attested []ssh.PublicKey) error {
	key = plain(key)
	pin, err := store.Get(host)
	if errors.Is(err, fs.ErrNotExist) {
		pin = Pin{Host: host, Keys: attested, Attested: len(attested) > 0, Made: time.Now().UTC().Truncate(time.Second)}
		if !pin.Attested {
			pin.Keys = []ssh.PublicKey{key}
		}
		if !pin.Holds(key) {
			return fmt.Errorf("%w the instance's console output: %s offers %s", ErrMismatch, host, ssh.FingerprintSHA256(key))
		}
		pin, err = store.Create(pin)
	}
	if err != nil {
		return err
	}
	if !pin.Holds(key) {
		return fmt.Errorf("%w the one pinned on %s: %s offers %s",
			ErrMismatch, pin.Made.Format(time.DateOnly), host, ssh.FingerprintSHA256(key))
	}
	return nil
}

// plain returns the key in a certificate, which outlasts renewals.
func plain(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}
