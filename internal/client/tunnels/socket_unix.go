//go:build unix

package tunnels

import (
	"context"
	"net"
	"os"
	"path/filepath"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// maxSocketDir leaves room in a socket's path for a folder and a name.
const maxSocketDir = 80

// listenPrivately makes a folder for the socket, since some systems ignore a socket's own mode.
func listenPrivately(dir statedir.Dir) (_ net.Listener, address string, _ error) {
	parent, err := filepath.Abs(string(dir))
	if err != nil || len(parent) > maxSocketDir {
		parent = "/tmp" // TMPDIR may be as long.
	}
	private, err := os.MkdirTemp(parent, "up-")
	if err != nil {
		return nil, "", err
	}
	address = filepath.Join(private, "socket")
	listener, err := net.Listen("unix", address)
	if err == nil {
		_ = os.Chmod(address, 0o600)
	}
	return listener, address, err
}

func dialPrivately(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", address)
}

func removeSocket(address string) {
	if filepath.Base(address) == "socket" {
		_ = os.Remove(address)
		_ = os.Remove(filepath.Dir(address))
	}
}
