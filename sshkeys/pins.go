package sshkeys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/pinfile"
	"github.com/ssm-proxy/ssm-proxy/internal/store"
)

// ErrHostKeyMismatch is wrapped by the error for a key that is not the host's.
var ErrHostKeyMismatch = pinfile.ErrMismatch

// Pins is a folder of host keys, a file for each host. A host is any name that
// means one machine for good, such as an instance id. Processes may share it.
type Pins struct {
	Dir string
}

// A Pin is the keys of one host.
type Pin struct {
	Host string
	Keys []ssh.PublicKey
	// Attested is whether the keys had a source other than the first connection.
	Attested bool
	Made     time.Time
}

const maxPinSize = 1 << 20

func (p Pins) path(host string) string { return filepath.Join(p.Dir, pinfile.Name(host)) }

// Get returns a host's pin. If there is none, the error wraps [fs.ErrNotExist].
func (p Pins) Get(host string) (Pin, error) {
	pin, err := p.read(host)
	return Pin(pin), err
}

func (p Pins) read(host string) (pinfile.Pin, error) {
	if p.Dir == "" {
		return pinfile.Pin{}, fs.ErrNotExist
	}
	content, err := bounded.ReadFile(p.path(host), maxPinSize)
	if errors.Is(err, syscall.ENOTDIR) {
		return pinfile.Pin{}, fs.ErrNotExist
	}
	if err != nil {
		return pinfile.Pin{}, err
	}
	pin, ok := pinfile.Decode(host, content)
	if !ok {
		return pinfile.Pin{}, fmt.Errorf("the pin %s is damaged, or from a newer ssm-proxy", p.path(host))
	}
	return pin, nil
}

// Verify checks key against the host's pin; a key of another type is a mismatch
// too. A host without a pin gets one: the attested keys if there are any, among
// which key must then be, and otherwise key itself. A certificate stands for the key
// in it, which outlasts renewals.
func (p Pins) Verify(host string, key ssh.PublicKey, attested []ssh.PublicKey) error {
	return pinfile.Keeper{Get: p.read, Create: p.create}.Verify(host, key, attested)
}

// create returns the pin that stands, which another process may just have made.
func (p Pins) create(pin pinfile.Pin) (pinfile.Pin, error) {
	if p.Dir == "" {
		return pinfile.Pin{}, errors.New("there is no folder for pins")
	}
	if err := os.MkdirAll(p.Dir, 0o700); err != nil {
		return pinfile.Pin{}, err
	}
	lock := flock.New(filepath.Join(p.Dir, ".lock"))
	if err := lock.Lock(); err != nil {
		return pinfile.Pin{}, err
	}
	defer func() { _ = lock.Close() }()
	if standing, err := p.read(pin.Host); !errors.Is(err, fs.ErrNotExist) {
		return standing, err
	}

	content, err := pin.Encode()
	if err != nil {
		return pinfile.Pin{}, err
	}
	if err := store.WriteFile(p.path(pin.Host), content, store.WriteOptions{Durable: true}); err != nil {
		return pinfile.Pin{}, err
	}
	return p.read(pin.Host)
}

// Hosts returns the hosts that have a pin.
func (p Pins) Hosts() (hosts []string, err error) {
	entries, err := os.ReadDir(p.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if host, isPin := pinfile.Host(entry.Name()); isPin {
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}

// Forget removes a host's pin, if it has one.
func (p Pins) Forget(host string) error {
	if p.Dir == "" {
		return nil
	}
	if err := os.Remove(p.path(host)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
