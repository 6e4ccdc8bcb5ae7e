package sshclient

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/sshkeys"
)

const consoleTimeout = 3 * time.Second

// HostKeys checks the key of one SSH server.
type HostKeys struct {
	Pins sshkeys.Pins
	Host string // its name among the pins
	// Attest finds the keys for a first use. It may be nil, and may find none.
	Attest func(context.Context) []ssh.PublicKey
	// MayGoUnpinned lets a first use through even if its pin cannot be saved.
	MayGoUnpinned bool
}

// FromConsole attests by an instance's console output, if that can be had promptly.
func FromConsole(config aws.Config, instanceID string) func(context.Context) []ssh.PublicKey {
	return func(ctx context.Context) []ssh.PublicKey {
		if !strings.HasPrefix(instanceID, "i-") {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, consoleTimeout)
		defer cancel()
		keys, _ := sshkeys.ConsoleHostKeys(ctx, config, instanceID)
		return keys
	}
}

// Expected returns the pinned keys, or else the attested ones.
func (h HostKeys) Expected(ctx context.Context) ([]ssh.PublicKey, error) {
	pin, err := h.Pins.Get(h.Host)
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return pin.Keys, err
	case h.Attest == nil:
		return nil, nil
	}
	return h.Attest(ctx), nil
}

// Verify checks a key, given what Expected returned.
func (h HostKeys) Verify(key ssh.PublicKey, expected []ssh.PublicKey) error {
	err := h.Pins.Verify(h.Host, key, expected)
	if err != nil && h.MayGoUnpinned && !errors.Is(err, sshkeys.ErrHostKeyMismatch) {
		if _, missing := h.Pins.Get(h.Host); errors.Is(missing, fs.ErrNotExist) {
			return nil
		}
	}
	return err
}

// Configure makes config ask for an expected type of key, and check what comes.
func (h HostKeys) Configure(ctx context.Context, config *ssh.ClientConfig) error {
	expected, err := h.Expected(ctx)
	config.HostKeyAlgorithms = algorithmsFor(expected)
	config.HostKeyCallback = func(_ string, _ net.Addr, key ssh.PublicKey) error { return h.Verify(key, expected) }
	return err
}

// algorithmsFor puts the expected types first, and otherwise follows OpenSSH's
// order, so that both pin the same key. The rest are there so that a host with only
// another type is reported as changed.
func algorithmsFor(expected []ssh.PublicKey) []string {
	var first, rest []string
	for _, algorithm := range []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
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
