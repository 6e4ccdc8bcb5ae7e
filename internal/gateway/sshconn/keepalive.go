package sshconn

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ssm-proxy/ssm-proxy/internal/login"
)

// IsKeepAlive recognises OpenSSH's keepalive@openssh.com, Paramiko's keepalive@lag.net and their like.
func IsKeepAlive(message *ssh.Request) bool {
	return strings.HasPrefix(message.Type, "keepalive@") || message.Type == "keep-alive@bitvise.com"
}

// Ping returns once the peer has answered, or the connection has ended.
func Ping(conn ssh.Conn) error {
	_, _, err := conn.SendRequest("keepalive@openssh.com", true, nil)
	return err
}

// A CountedConn counts what a client sends, which includes packets that the SSH library drops unseen.
type CountedConn struct {
	net.Conn
	received atomic.Int64
}

func (c *CountedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

// keepAliveCheckInterval fits several times into SSM's shortest idle timeout, which is a minute.
const keepAliveCheckInterval = 15 * time.Second

// PassHiddenKeepAlives keeps a quiet login's SSM session open for as long as its client sends
// anything at all. PuTTY's keep-alives are "ignore" messages, which never reach the gateway as requests.
func PassHiddenKeepAlives(ctx context.Context, from *CountedConn, to *login.Client) {
	ticker := time.NewTicker(keepAliveCheckInterval)
	defer ticker.Stop()
	for {
		received := from.received.Load()
		traffic := to.Tunnel.Traffic()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if from.received.Load() != received && to.Tunnel.Traffic() == traffic {
			_ = Ping(to)
		}
	}
}
