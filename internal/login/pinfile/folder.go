package pinfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/ssm-proxy/ssm-proxy/internal/bounded"
	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// A Folder holds host keys, a file for each host. A host is any name that
// means one machine for good, such as an instance id. Processes may share it.
type Folder struct {
	Dir string
}

const maxPinSize = 1 << 20

func (f Folder) path(host string) string { return filepath.Join(f.Dir, Name(host)) }

// Get returns a host's pin. If there is none, the error wraps [fs.ErrNotExist].
func (f Folder) Get(host string) (Pin, error) {
	if f.Dir == "" {
		return Pin{}, fs.ErrNotExist
	}
	content, err := bounded.ReadFile(f.path(host), maxPinSize)
	if errors.Is(err, syscall.ENOTDIR) {
		return Pin{}, fs.ErrNotExist
	}
	if err != nil {
		return Pin{}, err
	}
	pin, ok := Decode(host, content)
	if !ok {
		return Pin{}, fmt.Errorf("the pin %s is damaged, or from a newer ssm-proxy", f.path(host))
	}
	return pin, nil
}

// Create is as in [Store].
func (f Folder) Create(pin Pin) (Pin, error) {
	if f.Dir == "" {
		return Pin{}, errors.New("there is no folder for pins")
	}
	if err := os.MkdirAll(f.Dir, 0o700); err != nil {
		return Pin{}, err
	}
	lock := flock.New(filepath.Join(f.Dir, ".lock"))
	if err := lock.Lock(); err != nil {
		return Pin{}, err
	}
	defer func() { _ = lock.Close() }()
	if standing, err := f.Get(pin.Host); !errors.Is(err, fs.ErrNotExist) {
		return standing, err
	}

	content, err := pin.Encode()
	if err != nil {
		return Pin{}, err
	}
	if err := statedir.WriteFile(f.path(pin.Host), content, statedir.WriteOptions{Durable: true}); err != nil {
		return Pin{}, err
	}
	return f.Get(pin.Host)
}

// Hosts returns the hosts that have a pin.
func (f Folder) Hosts() (hosts []string, err error) {
	entries, err := os.ReadDir(f.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if host, isPin := Host(entry.Name()); isPin {
			hosts = append(hosts, host)
		}
	}
	return hosts, err
}

// Forget removes a host's pin, if it has one.
func (f Folder) Forget(host string) error {
	if f.Dir == "" {
		return nil
	}
	if err := os.Remove(f.path(host)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
