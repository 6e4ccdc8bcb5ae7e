package tunnels

import (
	"context"
	"crypto/rand"
	"net"
	"os"

	"github.com/Microsoft/go-winio"
	"golang.org/x/sys/windows"

	"github.com/ssm-proxy/ssm-proxy/internal/statedir"
)

// listenPrivately makes a named pipe, under a name that nobody can have taken first.
func listenPrivately(statedir.Dir) (_ net.Listener, address string, _ error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, "", err
	}
	address = `\\.\pipe\ssm-proxy-` + rand.Text()
	onlyUser := &winio.PipeConfig{SecurityDescriptor: "D:P(A;;GA;;;" + user.User.Sid.String() + ")"}
	listener, err := winio.ListenPipe(address, onlyUser)
	// The library holds the name with an instance that it never serves. Windows lets nobody connect to that, but Wine
	// gives it to the first client.
	if unserved, err := os.OpenFile(address, os.O_RDWR, 0); err == nil {
		_ = unserved.Close()
	}
	return listener, address, err
}

func dialPrivately(ctx context.Context, address string) (net.Conn, error) {
	return winio.DialPipeContext(ctx, address)
}

// removeSocket has nothing to do, since a pipe ends with its process.
func removeSocket(string) {}
